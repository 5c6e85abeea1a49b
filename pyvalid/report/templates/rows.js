// The rows of the page's tables: how they are unpacked, searched and drawn.
const VERDICTS = ["pass", "fail", "inconclusive"];
const [EXACT, START, WITHIN, OTHER, NONE] = [0, 1, 2, 3, 4];
const words = (value) => ` ${text(value).toLowerCase().replace(/[\s,;:()]+/g, " ").trim()} `;

// A packed column of floats, as encoding.py describes it.
const decimals = (base64) => {
  const { buffer } = bytesOf(base64), size = buffer.byteLength / 6, exponents = new Int16Array(buffer, 4 * size);
  return Array.from(new Int32Array(buffer, 0, size), (digits, at) => (digits === -(2 ** 31) ? null : digits / 10 ** exponents[at]));
};
const toRows = (packed) => {
  const columns = packed.map((column) => (typeof column === "string" ? decimals(column) : column));
  return (columns[0] ?? []).map((_, row) => columns.map((column) => column[row]));
};

const tables = [...document.querySelectorAll(".table")].map((box) => {
  const table = JSON.parse(box.querySelector("script").textContent), at = (key) => table.keys.indexOf(key);
  let rows;
  return {
    ...table, box, at,
    name: box.dataset.name,
    names: table.kinds.flatMap((kind, column) => (kind === "name" ? [column] : [])),
    genes: [at("gene"), at("partner")].filter((column) => column >= 0),
    rows: () => (rows ??= table.packed ? unpack(table.packed).then(toRows) : Promise.resolve(toRows(table.columns))),
  };
});

// The rows that match a query, the best first: by a name, or failing that by a list of names, a number's first digits or
// a label's whole words. Names come alone, so that the gene CD4 does not bring every row of the CD4 T cells.
const search = (table, rows, query, isSorted) => {
  const sought = query.toLowerCase(), ranked = [[], [], [], [], []], lower = (cell) => text(cell).toLowerCase();
  const rankOf = (name) => (name === sought ? EXACT : !name.includes(sought) ? NONE : isSorted ? OTHER : name.startsWith(sought) ? START : WITHIN);
  for (const row of rows) ranked[Math.min(NONE, ...table.names.map((column) => rankOf(lower(row[column]))))].push(row);
  if (ranked[NONE].length < rows.length) return ranked.slice(0, NONE).flat();

  const list = new Set(listed(sought)), inList = rows.filter((row) => table.names.some((column) => list.has(lower(row[column]))));
  if (inList.length) return inList;

  const phrase = words(query), digits = query.replaceAll(",", ""), labels = new Map();
  const matches = {
    number: (cell) => cell !== null && (tiny(cell) ? text(cell) : String(cell)).startsWith(digits),
    label: (cell) => labels.get(cell) ?? labels.set(cell, words(cell).includes(phrase)).get(cell),
  };
  const tests = table.kinds.map((kind, column) => (table.genes.length && SCOPES.includes(table.keys[column]) ? null : matches[kind]));
  return rows.filter((row) => tests.some((test, column) => test?.(row[column])));
};

// An empty table in ``parent``. The symbol, or else the first name, comes first and stays in view.
const drawTable = (parent, table, sort) => {
  const element = add(add(parent, "div", { className: "scroll" }), "table"), top = add(add(element, "thead"), "tr");
  const [gene, symbol] = ["gene", "symbol"].map(table.at), pinned = symbol >= 0 ? symbol : table.names[0];
  // A gene's call and its cause come ahead of its numbers. A phone has no room there for an id beside the symbol.
  const leading = gene < 0 ? [] : ["symbol", "gene", "partner_symbol", "partner", ...SCOPES, "between", "call", "cause"];
  const place = (column) =>
    column === gene && symbol >= 0 && innerWidth < 704 ? 99 : leading.includes(table.keys[column]) ? leading.indexOf(table.keys[column]) : 50;
  const order = [...table.keys.keys()].sort((a, b) => place(a) - place(b));
  const classOf = (column) => (column === pinned ? "name" : table.kinds[column] === "number" ? "number" : "");
  const headings = [];
  for (const column of order) {
    headings[column] = add(top, "th", { className: classOf(column), scope: "col" });
    const textContent = table.header[column] === table.keys[column] ? table.keys[column].replaceAll("_", " ") : table.header[column];
    if (sort) add(headings[column], "button", { textContent, title: "Sort", onclick: () => sort(column) });
    else headings[column].textContent = textContent;
  }
  const fill = (body, rows) => {
    body.replaceChildren();
    for (const row of rows) {
      const line = add(body, "tr");
      for (const column of order) {
        const cell = add(line, "td", { className: classOf(column) || (VERDICTS.includes(row[column]) ? row[column] : "") });
        const target = column === symbol ? gene : table.genes.includes(column) ? column : -1;
        const shown = text(row[column]) || (target >= 0 ? text(row[target]) : "");
        if (target >= 0 && shown) geneLink(cell, text(row[target]), shown);
        else cell.textContent = shown;
        if (shown.length > 50 && column !== pinned) cell.classList.add("long");
      }
    }
  };
  return { element, headings, fill };
};

const geneLink = (parent, gene, textContent = gene) =>
  add(parent, "a", { textContent, href: `#${new URLSearchParams({ gene })}`, onclick(event) {
    if (event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    state.set({ gene }, true);
  } });
