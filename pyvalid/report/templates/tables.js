// Tables that sort, search and filter. Cells are set as text, never as HTML.
const VERDICTS = ["pass", "fail", "inconclusive"];
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const [EXACT, START, WITHIN, OTHER, NONE] = [0, 1, 2, 3, 4];
const tiny = (value) => value !== 0 && Math.abs(value) < 1e-4;
const text = (value) =>
  value === null ? "" : typeof value === "boolean" ? (value ? "yes" : "no") : typeof value !== "number" ? String(value)
  : tiny(value) ? value.toExponential(1) : (Math.abs(value) >= 1000 ? WHOLE : SHORT).format(value);
const toRows = (columns) => (columns[0] ?? []).map((_, row) => columns.map((column) => column[row]));
const words = (value) => ` ${text(value).toLowerCase().replace(/[\s,;:()]+/g, " ").trim()} `;

// How well each kind of cell matches a query. A name matches anywhere, a number by its first digits, and a label such as
// "no call" only by whole words, so that the start of a gene's name does not find every row.
const matchers = (query) => {
  const phrase = words(query), digits = query.replaceAll(",", ""), labels = new Map();
  return {
    name: (cell) => {
      const name = text(cell).toLowerCase();
      return name === query ? EXACT : name.startsWith(query) ? START : name.includes(query) ? WITHIN : NONE;
    },
    number: (cell) => (cell !== null && (tiny(cell) ? text(cell) : String(cell)).startsWith(digits) ? OTHER : NONE),
    label: (cell) => {
      if (!labels.has(cell)) labels.set(cell, words(cell).includes(phrase) ? OTHER : NONE);
      return labels.get(cell);
    },
  };
};

const buildTable = (box) => {
  const { header, kinds, choices, size, first, columns, packed } = JSON.parse(box.querySelector("script").textContent);
  const controls = add(box, "div", { className: "controls", hidden: size <= first });
  // A browser would otherwise refill these after Back, without applying them.
  const search = add(controls, "input", { type: "search", placeholder: "Search", ariaLabel: "Search this table", autocomplete: "off" });
  const filters = choices.map(([column, values]) => {
    const menu = add(controls, "select", { ariaLabel: header[column], autocomplete: "off" });
    menu.append(new Option(`${header[column].replaceAll("_", " ")}: any`), ...values.map((value) => new Option(text(value))));
    return { menu, keeps: (row) => menu.selectedIndex === 0 || row[column] === values[menu.selectedIndex - 1] };
  });
  const more = add(controls, "button", { textContent: "Show more" });
  const clear = add(controls, "button", { textContent: "Clear", hidden: true });
  const count = add(controls, "span", { role: "status" });
  const table = add(add(box, "div", { className: "scroll" }), "table");
  const top = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const classOf = (column) => (kinds[column] === "number" ? "number" : column === kinds.indexOf("name") ? "name" : "");
  let limit = first, everyRow;

  const show = (rows, total) => {
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      const line = add(body, "tr");
      row.forEach((cell, column) =>
        add(line, "td", { textContent: text(cell), className: classOf(column) || (VERDICTS.includes(cell) ? cell : "") }));
    }
    const query = search.value.trim(), filtered = filters.some(({ menu }) => menu.selectedIndex > 0);
    more.disabled = total <= limit;
    clear.hidden = !(query || filtered);
    controls.hidden &&= clear.hidden;
    count.textContent = total || clear.hidden
      ? `${text(Math.min(limit, total))} of ${text(total)} rows`
      : `None of the ${text(size)} rows matches ${query ? `“${query}”` : ""}${query && filtered ? " with " : ""}${filtered ? "these filters" : ""}.`
        + (query && header.includes("gene") ? " A gene with very few counts may have been filtered out." : "");
  };
  const update = async (change = () => {}) => {
    const rows = await (everyRow ??= packed ? unpack(packed).then(toRows) : toRows(columns));
    change(rows);
    const sorted = top.querySelector("[aria-sort]") !== null;
    const query = search.value.trim().toLowerCase(), match = matchers(query), ranked = [[], [], [], [], []];
    for (const row of rows) {
      if (!filters.every(({ keeps }) => keeps(row))) continue;
      const rank = query ? Math.min(...row.map((cell, column) => match[kinds[column]](cell))) : EXACT;
      // Once the reader has chosen an order, only an exact name comes ahead of it.
      ranked[sorted && rank !== EXACT && rank !== NONE ? OTHER : rank].push(row);
    }
    const found = ranked.slice(0, NONE).flat();
    show(found, found.length);
  };
  const find = (name) => {
    search.value = name;
    for (const { menu } of filters) menu.selectedIndex = 0;
    return update();
  };

  header.forEach((name, column) => {
    const cell = add(top, "th", { className: classOf(column) });
    add(cell, "button", { textContent: name.replaceAll("_", " "), title: "Sort" }).onclick = () => update((rows) => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of top.children) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      rows.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
    });
  });
  controls.oninput = () => update();
  more.onclick = () => update(() => { limit *= 4; });
  clear.onclick = () => find("");
  if (kinds.includes("name")) box.addEventListener("find", ({ detail }) => find(detail));
  show(toRows(columns), size);
};
document.querySelectorAll(".table").forEach(buildTable);
