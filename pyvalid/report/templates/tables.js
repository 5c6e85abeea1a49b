// Sortable, searchable tables. Cells are set as text, never as HTML.
const ROWS = 15;
const VERDICTS = ["pass", "fail", "inconclusive"];
const add = (parent, tag, settings = {}) => parent.appendChild(Object.assign(document.createElement(tag), settings));
const text = (value) =>
  value === null ? "" : typeof value !== "number" ? String(value)
  : value !== 0 && Math.abs(value) < 1e-4 ? value.toExponential(1)
  : value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) >= 1000 ? undefined : 4, maximumFractionDigits: 0 });

for (const box of document.querySelectorAll(".table")) {
  const { header, rows, size } = JSON.parse(box.querySelector("script").textContent);
  const numeric = header.map((_, column) => rows.some((row) => typeof row[column] === "number"));
  const controls = add(box, "div", { className: "controls", hidden: rows.length <= ROWS });
  const search = add(controls, "input", { type: "search", placeholder: "Search", ariaLabel: "Search this table" });
  const more = add(controls, "button", { textContent: "Show more" });
  const count = add(controls, "span");
  const table = add(box, "table");
  const top = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  let limit = ROWS;

  const show = () => {
    const wanted = search.value.toLowerCase();
    const found = rows.filter((row) => !wanted || row.some((cell) => typeof cell === "string" && cell.toLowerCase().includes(wanted)));
    body.replaceChildren();
    for (const row of found.slice(0, limit)) {
      const line = add(body, "tr");
      row.forEach((cell, column) =>
        add(line, "td", { textContent: text(cell), className: numeric[column] ? "number" : VERDICTS.includes(cell) ? cell : "" }));
    }
    more.disabled = found.length <= limit;
    count.textContent = `${text(Math.min(limit, found.length))} of ${text(found.length)} rows`
      + (size > rows.length ? `; the CSV file has all ${text(size)}` : "");
  };

  header.forEach((name, column) => {
    const cell = add(top, "th", { className: numeric[column] ? "number" : "" });
    add(cell, "button", { textContent: name.replaceAll("_", " ") }).onclick = () => {
      const sign = cell.ariaSort === "ascending" ? -1 : 1;
      for (const other of top.children) other.ariaSort = null;
      cell.ariaSort = sign > 0 ? "ascending" : "descending";
      rows.sort(({ [column]: a }, { [column]: b }) => (a === null) - (b === null) || sign * ((a > b) - (a < b)));
      show();
    };
  });
  search.oninput = show;
  more.onclick = () => { limit *= 4; show(); };
  show();
}
