"use strict";

const { figures, arrays, template } = JSON.parse(document.getElementById("figures").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const TREE_FONT = 14; // pixels, where a unit of the tree's axes is one pixel
const TREE_MAGNIFIED = 1.15; // the most that a small tree is enlarged to fill its frame

// Charts share their columns of data, which the page holds once, in base64.
function withArrays(key, value) {
  if (value?.array === undefined) return value;
  const { dtype, shape, bdata } = arrays[value.array];
  const { buffer } = Uint8Array.from(atob(bdata), (character) => character.charCodeAt(0));
  const flat = dtype === "f4" ? new Float32Array(buffer) : new Float64Array(buffer);
  const [rows, width] = shape;
  if (width === undefined) return flat;
  return Array.from({ length: rows }, (_, row) => flat.subarray(row * width, (row + 1) * width));
}

const figureOf = (chart) => JSON.parse(JSON.stringify(figures[chart.dataset.figure]), withArrays);

async function draw(chart) {
  const { data, layout } = figureOf(chart);
  const isTree = chart.classList.contains("tree");
  layout.template = template;
  layout.margin = isTree ? { l: 0, r: 0, t: 0, b: 0 } : { l: 10, r: 10, t: 24, b: 10 };
  layout.legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  if (isTree) frameTree(chart, layout);
  await Plotly.newPlot(chart, data, layout, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    scrollZoom: isTree,
    displayModeBar: isTree || "hover",
    doubleClick: isTree ? "reset" : "reset+autosize",
    // Listed in full, so that no button that uploads a chart is among them.
    modeBarButtons: [["zoomIn2d", "zoomOut2d", "resetScale2d", "toImage"]],
    toImageButtonOptions: { format: "svg", filename: "torchgp" },
  });
  if (isTree) {
    chart.on("plotly_relayout", () => scaleTreeText(chart));
    await scaleTreeText(chart);
  }
  if (chart.id === "front") chart.on("plotly_click", ({ points }) => pick(points[0].pointNumber));
}

function frameTree(chart, layout) {
  const [[left, right], [bottom, top]] = [layout.xaxis.range, layout.yaxis.range];
  const across = Math.min(Math.max(chart.clientWidth / (right - left), 0.5), TREE_MAGNIFIED);
  chart.style.height = `${Math.min(Math.max((top - bottom) * across, 160), 460)}px`;
  const { clientWidth: width, clientHeight: height } = chart;
  const zoom = Math.min(width / (right - left), height / (top - bottom), TREE_MAGNIFIED);
  const around = (middle, pixels) => [middle - pixels / zoom / 2, middle + pixels / zoom / 2];
  layout.xaxis.range = around((left + right) / 2, width);
  layout.yaxis.range = around((bottom + top) / 2, height);
}

// Plotly zooms shapes, but leaves text at its size.
function scaleTreeText(chart) {
  const [left, right] = chart.layout.xaxis.range;
  const size = Math.max(1, (TREE_FONT * chart.clientWidth) / (right - left));
  return Plotly.restyle(chart, { "textfont.size": size }, [chart.data.length - 1]);
}

// Only the charts that are on show exist.
async function redraw() {
  const drawings = [];
  for (const chart of all(".chart")) {
    const isHidden = chart.closest("[hidden]") !== null;
    if (isHidden && chart.data) Plotly.purge(chart);
    if (!isHidden && !chart.data) drawings.push(draw(chart));
  }
  await Promise.all(drawings);
}

// One at a time, so that a quick second pick removes no chart that is half drawn.
let drawn = Promise.resolve();
const refresh = () => (drawn = drawn.then(redraw, redraw));

function showOnly(key, value) {
  for (const part of all(`[data-${key}]`)) part.hidden = part.dataset[key] !== String(value);
}

async function pick(index) {
  const rows = all("#members tbody tr");
  rows.forEach((row, position) => {
    row.setAttribute("aria-current", position === index);
    row.tabIndex = position === index ? 0 : -1;
  });
  reveal(rows[index]);
  showOnly("member", index);
  await refresh();
  const front = document.getElementById("front");
  const { x, y } = front.data[1];
  await Plotly.restyle(front, { x: [[x[index]]], y: [[y[index]]] }, [0]);
}

// Not `scrollIntoView`, which would scroll the page as well.
function reveal(row) {
  const list = row.closest(".scroll");
  const above = row.offsetTop - row.offsetHeight;
  const below = row.offsetTop + row.offsetHeight - list.clientHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, below), above);
}

all("#members tbody tr").forEach((row, index, rows) => {
  row.addEventListener("click", () => pick(index));
  row.addEventListener("keydown", (event) => {
    const next = index + { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!rows[next]) return;
    event.preventDefault();
    pick(next);
    rows[next].focus({ preventScroll: true });
  });
});

for (const menu of all("select.targets")) {
  menu.addEventListener("change", () => {
    for (const other of all("select.targets")) other.value = menu.value;
    showOnly("target", menu.value);
    refresh();
  });
}

for (const button of all(".copyable button")) {
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(text.textContent);
  });
}

const picked = all("#members tbody tr").findIndex((row) => row.hasAttribute("data-pick"));
(picked < 0 ? refresh() : pick(picked)).then(() => (document.body.dataset.ready = "true"));
