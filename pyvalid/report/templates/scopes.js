// One choice of cell type, and one of contrast, for all the tables and figures of the page.
const scoped = [...document.querySelectorAll("[data-scope]")].map((figure) => ({ figure, scope: JSON.parse(figure.dataset.scope) }));
const valuesIn = (table, key) => table.choices.find(([column]) => table.keys[column] === key)?.[1].map(text) ?? [];
const scopes = new Map();

for (const key of SCOPES) {
  const inTables = tables.filter(({ genes }) => genes.length).flatMap((table) => valuesIn(table, key));
  const values = new Set([...inTables, ...scoped.flatMap(({ scope }) => scope[key] ?? [])]);
  if (values.size < 2) continue;
  const name = key === "group" ? GROUPING : key;
  const menu = add(document.querySelector(".choices"), "select", { ariaLabel: name, autocomplete: "off" });
  menu.append(new Option(`${name}: all`, ""), ...[...values].map((value) => new Option(value, value)));
  menu.onchange = () => {
    // Tables further up change in length, which must not move what the reader is looking at.
    const inView = [...document.querySelectorAll("section")].find((section) => section.getBoundingClientRect().bottom > 120);
    const top = () => inView?.getBoundingClientRect().top ?? 0, before = top();
    state.set({ [key]: menu.value });
    Promise.all(tables.map(({ updated }) => updated)).then(() => scrollBy(0, top() - before));
  };
  state.watch([key], () => { menu.value = state.get(key); });
  scopes.set(key, values);
}

// Each section shows the figures of its first scope that agrees with the choices.
state.watch([...scopes.keys()], () => {
  const agrees = ({ scope }) => Object.entries(scope).every(([key, value]) => ["", value].includes(state.get(key)));
  for (const section of new Set(scoped.map(({ figure }) => figure.parentElement))) {
    const own = scoped.filter(({ figure }) => figure.parentElement === section), shown = own.find(agrees)?.figure.dataset.scope;
    for (const { figure } of own) figure.hidden = figure.dataset.scope !== shown;
    for (const hint of section.querySelectorAll(".others")) hint.hidden = own.filter(agrees).every(({ figure }) => !figure.hidden);
  }
});
