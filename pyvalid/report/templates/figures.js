// Hovering over a figure names the nearest point. A click keeps that label, and goes to the point's row.
const REACH = 12; // in screen pixels

for (const frame of document.querySelectorAll("[data-points]")) {
  const image = frame.querySelector("img"), section = frame.closest("section");
  const [hovered, kept] = ["hovered", "kept"].map((kind) => add(frame, "span", { className: `point ${kind}`, hidden: true }));
  let points;

  const nearest = async ({ offsetX, offsetY }) => {
    const { x, y, names, symbols } = await (points ??= unpack(frame.dataset.points));
    const scale = image.naturalWidth / image.clientWidth;
    let best = -1, least = REACH * scale;
    x.forEach((_, index) => {
      // Of points in one place, the last drawn is the one that shows.
      const distance = Math.hypot(x[index] - offsetX * scale, y[index] - offsetY * scale);
      if (distance <= least) [best, least] = [index, distance];
    });
    return best < 0 ? null : { name: names[best], label: geneLabel(names[best], symbols[best]), across: x[best] / image.naturalWidth, down: y[best] / image.naturalHeight };
  };
  const mark = (marker, point) => {
    marker.hidden = !point;
    if (!point) return;
    marker.replaceChildren();
    add(marker, "span", { textContent: point.label, className: point.across > 0.7 ? "leftward" : "" });
    Object.assign(marker.style, { left: `${100 * point.across}%`, top: `${100 * point.down}%` });
  };

  image.onmousemove = async (event) => mark(hovered, await nearest(event));
  image.onmouseleave = () => mark(hovered, null);
  image.onclick = async (event) => {
    const point = await nearest(event), scope = JSON.parse(frame.closest("figure").dataset.scope ?? "{}");
    if (!point) return;
    mark(kept, point);
    // The first table that has the name: of this section before any other, and below the figure before above it.
    const nearness = ({ box }) => 2 * section.contains(box) + Boolean(frame.compareDocumentPosition(box) & Node.DOCUMENT_POSITION_FOLLOWING);
    for (const table of tables.filter(({ names }) => names.length).sort((a, b) => nearness(b) - nearness(a)))
      if (await table.pick(point.name, scope)) break;
  };
}
