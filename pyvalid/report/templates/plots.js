// One gene's panels (see charts.py), drawn from the bytes that gene_plots.py packed.
const [WIDTH, HEIGHT] = [340, 240];
const shape = (parent, tag, attributes, textContent = "") => {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return Object.assign(element, { textContent });
};
const cut = (name, most) => (name.length > most ? `${name.slice(0, most - 1)}…` : name);

// The panels with one gene's values, as they are spaced on the y axis.
const filled = (panels, buffer, row) => {
  const lengths = panels.flatMap(({ layers }) => layers.flatMap(({ arrays, x }) => arrays.map(() => 8 + x.length)));
  const view = new DataView(buffer);
  let at = row * lengths.reduce((sum, length) => sum + length);
  const next = (length) => {
    const low = view.getFloat32(at, true), step = view.getFloat32(at + 4, true), steps = new Uint8Array(buffer, at + 8, length);
    at += 8 + length;
    return Array.from(steps, (count) => (count === 255 ? NaN : low + count * step));
  };
  const fill = (layer) => ({ ...layer, ...Object.fromEntries(layer.arrays.map((name) => [name, next(layer.x.length)])) });
  return panels.map((panel) => ({ ...panel, layers: panel.layers.map(fill) }));
};

// An axis that holds these scaled places between two pixels, with ticks by the rule of painting.py.
const scaleOf = (axis, places, start, end) => {
  const [scaled, unscaled] = axis.log ? [Math.log, Math.exp] : [Number, Number], seen = places.filter(Number.isFinite);
  let [low, high] = seen.length ? [Math.min, Math.max].map((pick) => seen.reduce((a, b) => pick(a, b))) : [0, 1];
  const room = high - low > 1e-9 ? 0.05 * (high - low) : 0.5;
  [low, high] = axis.limits?.map(scaled) ?? (axis.categories.length ? [-0.5, Math.round(high) + 0.5] : [low - room, high + room]);
  const [least, most] = [low, high].map(unscaled), count = (from, to) => Array.from({ length: to - from + 1 }, (_, at) => from + at);
  let values;
  if (axis.categories.length) values = [...axis.categories.keys()];
  else if (axis.log && most > 6 * least) {
    const steps = most > 150 * least ? [1] : most > 30 * least ? [1, 3] : [1, 2, 5];
    const decades = count(Math.floor(Math.log10(least)), Math.ceil(Math.log10(most)));
    values = decades.filter((_, at) => at % (1 + (decades.length >> 3)) === 0).flatMap((decade) => steps.map((step) => step * 10 ** decade));
  } else {
    const unit = 10 ** Math.floor(Math.log10((most - least) / 6)), step = unit * [1, 2, 5, 10].find((each) => (most - least) / (each * unit) <= 6.001);
    values = count(Math.ceil(least / step), Math.floor(most / step)).map((at) => at * step + 0);
  }
  const at = (place) => start + ((place - low) * (end - start)) / (high - low);
  const ticks = values.filter((value) => least <= value && value <= most).map((value) => [at(scaled(value)), cut(axis.categories[value] ?? text(value), 18)]);
  return { at, ticks, scaled, unscaled };
};

const drawPanel = (parent, panel, title) => {
  const svg = shape(parent, "svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}: ${panel.y.label}`, "font-family": "sans-serif", "font-size": 11, "text-anchor": "middle" });
  const { layers } = panel, [left, right, roof] = [62, WIDTH - 8, 22], sum = (a, b = [], sign) => b.map((value, at) => a[at] + sign * value);
  const x = scaleOf(panel.x, layers.flatMap(({ x, y }) => x.filter((_, at) => Number.isFinite(y[at]))).map(panel.x.log ? Math.log : Number), left, right);
  const longest = 6.2 * Math.max(0, ...x.ticks.map(([, name]) => name.length)), isSlanted = longest * x.ticks.length > right - left;
  const base = HEIGHT - 36 - (isSlanted ? 0.65 * longest - 6 : 0);
  const y = scaleOf(panel.y, layers.flatMap(({ y, margin }) => [...y, ...sum(y, margin, -1), ...sum(y, margin, 1)]), base, roof);
  const stroke = (d, colour, width, opacity = 1) => shape(svg, "path", { d, fill: "none", stroke: colour, "stroke-width": width, "stroke-opacity": opacity });
  const trace = (places) => places.map(([across, down], at) => (Number.isFinite(across + down) ? `${Number.isFinite(places[at - 1]?.[1]) ? "L" : "M"}${across.toFixed(1)} ${down.toFixed(1)}` : "")).join("");

  shape(svg, "text", { x: (left + right) / 2, y: 12, "font-weight": 600 }, cut(title, 44));
  shape(svg, "text", { x: (left + right) / 2, y: HEIGHT - 4 }, cut(panel.x.label, 50));
  shape(svg, "text", { transform: `translate(11 ${(base + roof) / 2}) rotate(-90)` }, panel.y.label);
  const ticks = x.ticks.filter((_, at) => at % Math.ceil((14 * x.ticks.length) / (right - left)) === 0);
  stroke(`M${left} ${roof}V${base}H${right}${ticks.map(([at]) => `M${at} ${base}v4`).join("")}${y.ticks.map(([at]) => `M${left} ${at}h-4`).join("")}`, "#222", 1);
  for (const [at, name] of ticks) shape(svg, "text", isSlanted ? { transform: `translate(${at + 3} ${base + 13}) rotate(-40)`, "text-anchor": "end" } : { x: at, y: base + 16 }, name);
  for (const [at, name] of y.ticks) shape(svg, "text", { x: left - 6, y: at + 4, "text-anchor": "end" }, name);

  for (const layer of layers) {
    const placed = (values) => values.map((value, at) => [x.at(x.scaled(layer.x[at])), Math.min(base, Math.max(roof, y.at(value)))]);
    const places = placed(layer.y);
    if (layer.low) shape(svg, "path", { d: trace([...placed(layer.low), ...placed(layer.high).reverse()]), fill: layer.colour, opacity: 0.2 });
    if (layer.width) { stroke(trace(places), layer.colour, 1.3 * layer.width); continue; }
    stroke(trace(layer.path.map((at) => places[at] ?? [NaN, NaN])), typeof layer.colour === "string" ? layer.colour : "#999", 0.8);
    places.forEach(([cx, cy], at) => {
      if (!Number.isFinite(cy)) return;
      const fill = typeof layer.colour === "string" ? layer.colour : layer.colour[at], margin = layer.margin?.[at];
      if (margin) stroke(`M${cx} ${y.at(layer.y[at] - margin)}V${y.at(layer.y[at] + margin)}`, fill, 1.2, 0.6);
      const dot = shape(svg, "circle", { cx, cy, r: 0.7 * Math.sqrt(layer.area), fill, opacity: layer.opacity });
      if (layer.names) shape(dot, "title", {}, `${layer.names[at]}: about ${text(Number(y.unscaled(layer.y[at]).toPrecision(2)))}`);
    });
  }
  layers.filter(({ label }) => label).slice(0, 10).forEach(({ label, colour }, at) =>
    shape(svg, "text", { x: right, y: roof + 10 + 13 * at, "text-anchor": "end", fill: colour, "font-weight": 600 }, cut(label, 22)));
  return svg;
};

// A link that saves the panels side by side, as one vector file.
const offerFile = (parent, svgs, name) =>
  add(parent, "a", { className: "file", textContent: "SVG", href: "#", download: `${name.replace(/[^\p{L}\p{N}]+/gu, "-")}.svg`, onclick() {
    const whole = shape(document.createDocumentFragment(), "svg", { viewBox: `0 0 ${WIDTH * svgs.length} ${HEIGHT}` });
    svgs.forEach((svg, at) => {
      const copy = whole.appendChild(svg.cloneNode(true));
      for (const [key, value] of Object.entries({ x: at * WIDTH, width: WIDTH, height: HEIGHT })) copy.setAttribute(key, value);
    });
    this.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(whole)], { type: "image/svg+xml" }));
  } });
