// The page of a gene, or of a list of genes: its rows in every table, and its plots in every group.
const [MOST_OFFERED, GENES_PLOTTED, ROWS_SHOWN] = [24, 6, 60];
const geneTables = tables.filter((table) => table.at("gene") >= 0);
const once = (make) => { let made; return () => (made ??= make()); };

// Every gene's symbol, by its name.
const everyGene = once(async () => {
  const symbols = new Map();
  for (const table of geneTables) {
    const [gene, symbol] = ["gene", "symbol"].map(table.at);
    for (const row of await table.rows()) if (row[symbol] || !symbols.has(text(row[gene]))) symbols.set(text(row[gene]), row[symbol] ?? "");
  }
  const byLowerCase = new Map();
  for (const [name, symbol] of symbols)
    for (const key of new Set([name.toLowerCase(), text(symbol).toLowerCase()].filter(Boolean))) byLowerCase.set(key, [...(byLowerCase.get(key) ?? []), name]);
  return { symbols, byLowerCase };
});

// The genes that a query names, the names that no gene has, and for a single one of those the genes that contain it.
async function findGenes(query) {
  const { symbols, byLowerCase } = await everyGene(), named = (name) => (symbols.has(name) ? [name] : byLowerCase.get(name.toLowerCase()));
  const sought = named(query) ? [query] : listed(query), unknown = sought.filter((name) => !named(name));
  const part = sought.length === 1 && unknown[0]?.toLowerCase(), keys = part ? [...byLowerCase.keys()].filter((key) => key.includes(part)) : [];
  keys.sort((a, b) => b.startsWith(part) - a.startsWith(part) || a.length - b.length);
  const similar = [...new Set(keys.flatMap((key) => byLowerCase.get(key)))].slice(0, MOST_OFFERED);
  return { found: [...new Set(sought.flatMap((name) => named(name) ?? []))], unknown, similar, label: (name) => geneLabel(name, symbols.get(name)), symbols };
}

// A large study's chunks are scripts beside the page, since a page opened from a file may load nothing else.
const plotData = once(() => JSON.parse(document.getElementById("gene-plots").textContent));
const everyPlot = once(() => unpack(plotData().plots));
const [chunks, awaited] = [new Map(), new Map()];
const receiveChunk = (number, packed) => awaited.get(number)(packed);
const chunk = (number) => {
  const { chunks: inPage, files } = plotData();
  const load = (resolve, reject) => {
    awaited.set(number, resolve);
    add(document.head, "script", { src: files[number], onerror: () => reject(new Error(`The plots are in ${files[number]}, which is not beside this page.`)) });
  };
  if (!chunks.has(number)) chunks.set(number, (files ? new Promise(load) : Promise.resolve(inPage[number])).then((packed) => unzip(packed).arrayBuffer()));
  return chunks.get(number);
};

// The groups in ``leading`` come first, in that order.
const drawPlots = async (parent, gene, symbol, leading) => {
  const captions = new Set(), rank = ({ title }) => (leading.includes(title) ? leading.indexOf(title) : leading.length);
  for (const { title, caption, genes, panels, step, chunk: first } of [...(await everyPlot())].sort((a, b) => rank(a) - rank(b))) {
    const at = genes.indexOf(gene), name = [symbol || gene, title].filter(Boolean).join(", ");
    if (at < 0) continue;
    const buffer = await chunk(first + Math.floor(at / step)), row = add(parent, "div", { className: "panels" });
    offerFile(row, filled(panels, buffer, at % step).map((panel) => drawPanel(row, panel, name)), name);
    captions.add(caption);
  }
  return captions;
};

const showRows = (parent, table, rows) => {
  const { element, fill } = drawTable(parent, table), body = add(element, "tbody");
  fill(body, rows.slice(0, ROWS_SHOWN));
  if (rows.length > ROWS_SHOWN) add(parent, "button", { textContent: `Show all ${text(rows.length)} rows`, onclick() { fill(body, rows); this.remove(); } });
};

// One row for each gene, group and contrast, with the call of every test side by side.
const showCalls = (parent, parts) => {
  const tests = parts.filter(({ table }) => table.at("call") >= 0 && table.at("partner") < 0);
  if (tests.length < 2) return;
  const keys = ["gene", "symbol", ...SCOPES].filter((key) => tests[0].table.at(key) >= 0), lines = new Map();
  tests.forEach(({ table, rows }, test) => {
    for (const row of rows) {
      const of = (key) => row[table.at(key)] ?? "", start = keys.map(of), id = JSON.stringify(start);
      if (!lines.has(id)) lines.set(id, [...start, ...tests.map(() => "")]);
      const remark = of("reason") || of("cause");
      lines.get(id)[keys.length + test] = of("call") + (remark && ` (${remark})`);
    }
  });
  const all = [...keys, ...tests.map(({ table }) => table.name)], kinds = all.map(() => "label");
  showRows(parent, { keys: all, header: all, kinds, names: [0], genes: [0], at: (key) => keys.indexOf(key) }, [...lines.values()]);
};

// The groups in which some test calls a gene.
const calledIn = (parts, gene) =>
  parts.flatMap(({ table, rows }) => {
    const [name, call, group] = ["gene", "call", "group"].map(table.at);
    return rows.filter((row) => text(row[name]) === gene && /^(high|low)/.test(row[call] ?? "")).map((row) => row[group]);
  });

const genePage = async (query) => {
  const page = document.createElement("div"), { found, unknown, similar, label, symbols } = await findGenes(query);
  add(page, "h2", { textContent: found.length === 1 ? label(found[0]) : `${found.length ? text(found.length) : "No"} genes` });
  if (unknown.length) add(page, "p", { role: "status", textContent: `No gene in this report is called ${unknown.map((name) => `“${name}”`).join(", ")}.` });
  if (similar.length) {
    const offers = add(page, "p", { className: "offers", textContent: "These contain it: " });
    for (const name of similar) geneLink(offers, name, symbols.get(name) || name);
  }
  if (!found.length) return page;

  const places = new Map(found.map((name, at) => [name, at])), parts = [];
  for (const table of geneTables) {
    const place = (row) => Math.min(...table.genes.map((column) => places.get(text(row[column])) ?? Infinity));
    const rows = (await table.rows()).filter((row) => place(row) < Infinity).sort((a, b) => place(a) - place(b));
    if (rows.length) parts.push({ table, rows });
  }
  showCalls(page, parts);
  const [plots, details] = [add(page, "div"), add(page, "div")];
  for (const { table, rows } of parts) {
    add(details, "h3", { textContent: `${table.box.closest("section").dataset.title}: ${table.name}.csv` });
    showRows(details, table, rows);
  }

  const drawn = add(plots, "div", { className: "plots" }), caption = add(plots, "p", { className: "caption" }), captions = new Set(), waiting = [...found];
  const plotSome = async () => {
    try {
      for (const name of waiting.splice(0, GENES_PLOTTED)) for (const each of await drawPlots(drawn, name, symbols.get(name), calledIn(parts, name))) captions.add(each);
    } catch (error) {
      captions.add(error.message);
    }
    caption.textContent = [...captions].join(" ");
    more.hidden = !waiting.length || !(await everyPlot()).length;
  };
  const more = add(plots, "button", { textContent: "Plot more of these genes", onclick: plotSome });
  await plotSome();
  return page;
};

if (geneTables.length) {
  const dialog = document.querySelector("dialog"), forms = [...document.querySelectorAll("form.find")];
  for (const form of forms) {
    const input = form.querySelector("input");
    form.hidden = false;
    form.onsubmit = (event) => {
      event.preventDefault();
      if (input.value.trim()) state.set({ gene: input.value.trim() }, true);
    };
    input.onfocus = everyGene;
  }
  const close = (event) => {
    event.preventDefault();
    state.set({ gene: "" }, true);
  };
  dialog.oncancel = dialog.querySelector(".close").onclick = close;
  state.watch(["gene"], async () => {
    const query = state.get("gene");
    if (!query) return dialog.close();
    const page = await genePage(query);
    if (query !== state.get("gene")) return;
    for (const form of forms) form.querySelector("input").value = query;
    dialog.querySelector("article").replaceChildren(page);
    if (!dialog.open) dialog.showModal();
    dialog.scrollTop = 0;
  });
}
