// Tables that sort, search and filter.
const buildTable = (table) => {
  const { box, keys, header, size, first } = table, own = (choice) => `${table.name}.${choice}`;
  // A table of other groups altogether, such as the skipped ones, does not follow the page's menu.
  const followed = [...scopes.keys()].filter((key) => valuesIn(table, key).some((value) => scopes.get(key).has(value)));
  const controls = add(box, "div", { className: "controls" });
  const placeholder = table.genes.length ? "Genes in this table" : "Search";
  const input = add(controls, "input", { type: "search", placeholder, ariaLabel: "Search this table", autocomplete: "off" });
  input.oninput = () => state.set({ [own("find")]: input.value });
  const menus = table.choices.filter(([column, values]) => !followed.includes(keys[column]) && values.length).map(([column, values]) => {
    const menu = add(controls, "select", { ariaLabel: header[column], autocomplete: "off" }), key = own(`is.${keys[column]}`);
    menu.append(new Option(`${header[column].replaceAll("_", " ")}: any`, ""), ...values.map((value) => new Option(text(value), text(value))));
    menu.onchange = () => state.set({ [key]: menu.value });
    return { menu, key, column };
  });
  const filters = [...menus, ...followed.map((key) => ({ key, column: table.at(key) }))];
  const clearable = [own("find"), ...menus.map(({ key }) => key)];
  const limit = () => Number(state.get(own("rows"))) || first;
  const more = add(controls, "button", { textContent: "Show more", onclick: () => state.set({ [own("rows")]: 4 * limit() }) });
  const clear = add(controls, "button", { textContent: "Clear", onclick: () => state.set(Object.fromEntries(clearable.map((key) => [key, ""]))) });
  const count = add(controls, "span", { role: "status" });
  const { element, headings, fill } = drawTable(box, table, (column) =>
    state.set({ [own("sort")]: (state.get(own("sort")) === `+${keys[column]}` ? "-" : "+") + keys[column] }));
  const body = add(element, "tbody"), picked = add(element, "tbody", { className: "picked" });
  element.insertBefore(picked, body);

  // Say why there is no row, as far as the page knows it.
  const explain = async (query, matching) => {
    const chosen = filters.map(({ key }) => state.get(key)).filter(Boolean).map((value) => `“${value}”`).join(" and ");
    if (!query) return [`No row has ${chosen}.`];
    if (matching) return [`“${query}” matches ${text(matching)} ${matching > 1 ? "rows" : "row"}, but none with ${chosen}.`];
    const none = `None of the ${text(size)} rows matches “${query}”.`;
    if (!table.genes.length) return [none];
    if (!(await findGenes(query)).found.length) return [`${none} No gene in this report has that name.`];
    return [`${none} Other tables have it: see `, geneLink(document.createDocumentFragment(), query, "its page"), "."];
  };
  let turn = 0, sorted = { by: "" };
  const update = async () => {
    const thisTurn = ++turn, query = state.get(own("find")).trim(), order = state.get(own("sort")), by = table.at(order.slice(1));
    const active = filters.map(({ key, column }) => [column, state.get(key)]).filter(([, value]) => value);
    if (input.value !== state.get(own("find"))) input.value = state.get(own("find"));
    for (const { menu, key } of menus) menu.value = state.get(key);
    headings.forEach((heading, column) => { heading.ariaSort = column !== by ? null : order[0] === "+" ? "ascending" : "descending"; });

    const isPlain = !query && !active.length && by < 0 && limit() === first;
    let rows = isPlain ? toRows(table.columns) : await table.rows();
    if (by >= 0) {
      const sign = order[0] === "+" ? 1 : -1, compare = ({ [by]: a }, { [by]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
      if (sorted.by !== order) sorted = { by: order, rows: [...rows].sort(compare) };
      rows = sorted.rows;
    }
    const matching = query ? search(table, rows, query, by >= 0) : rows;
    const found = matching.filter((row) => active.every(([column, value]) => text(row[column]) === value));
    const total = isPlain ? size : found.length, isEmptied = !total && (query || active.length);
    const status = isEmptied ? await explain(query, matching.length) : [`${text(Math.min(limit(), total))} of ${text(total)} rows`];
    if (thisTurn !== turn) return;
    fill(body, found.slice(0, limit()));
    picked.replaceChildren();
    count.replaceChildren(...status);
    more.disabled = total <= limit();
    clear.hidden = !clearable.some(state.get);
    controls.hidden = size <= first && clear.hidden && !isEmptied;
  };
  state.watch([...["find", "sort", "rows"].map(own), ...filters.map(({ key }) => key)], () => { table.updated = update(); });

  // Put the rows of a clicked point above the others, which stay as they are. Say whether there are any.
  table.pick = async (name, scope) => {
    const within = Object.entries(scope).map(([key, value]) => [table.at(key), value]).filter(([column]) => column >= 0);
    const rows = (await table.rows()).filter((row) =>
      table.names.some((column) => text(row[column]) === name) && within.every(([column, value]) => text(row[column]) === value));
    if (!rows.length) return false;
    fill(picked, rows.slice(0, first));
    element.parentElement.scrollTop = 0;
    picked.scrollIntoView({ block: "nearest" });
    return true;
  };
};
tables.forEach(buildTable);
