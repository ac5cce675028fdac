"use strict";

const { figures, arrays, template, dark } = JSON.parse(document.getElementById("figures").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const isShown = (element) => element.closest("[hidden]") === null;
const isPrinting = () => document.documentElement.classList.contains("printing");
const darkTheme = matchMedia("(prefers-color-scheme: dark)");
const TREE_FONT = 14; // pixels, where a unit of the tree's axes is one pixel
const TREE_MAGNIFIED = 1.15; // the most that a small tree is enlarged to fill its frame
const members = all("#members tbody tr");
let current = members.findIndex((row) => row.hasAttribute("data-pick"));

// Charts share their columns of data, which the page holds once, in base64.
function withArrays(key, value) {
  if (value?.column === undefined) return value;
  const { dtype, shape, bdata } = arrays[value.column];
  const { buffer } = Uint8Array.from(atob(bdata), (character) => character.charCodeAt(0));
  const flat = dtype === "f4" ? new Float32Array(buffer) : new Float64Array(buffer);
  const [rows, width] = shape;
  if (width === undefined) return flat;
  return Array.from({ length: rows }, (_, row) => flat.subarray(row * width, (row + 1) * width));
}

function figureOf(chart) {
  const isDark = darkTheme.matches && !isPrinting();
  const darkened = (value) => (Array.isArray(value) ? value.map(darkened) : (dark[value] ?? value));
  const revived = (key, value) => (isDark && /color/.test(key) ? darkened(value) : withArrays(key, value));
  const { data, layout } = figures[chart.dataset.figure];
  return JSON.parse(JSON.stringify({ data, layout: { ...layout, template } }), revived);
}

// The plot keeps its height under a legend of many lines.
function legendHeight(chart, data, layout) {
  const names = data.filter((trace) => trace.name && trace.showlegend !== false).map((trace) => trace.name);
  if (layout.showlegend === false || names.length < 4) return 0;
  const entry = 50 + 7 * Math.max(...names.map((name) => name.length));
  return 19 * Math.ceil(names.length / Math.max(1, Math.floor((chart.clientWidth - 70) / entry)));
}

// The first trace of the front is a ring round the formula that is on show.
function ringAround(data) {
  const { x, y, customdata } = data.find((trace) => trace.customdata?.includes(current));
  const place = customdata.indexOf(current);
  return { x: [x[place]], y: [y[place]] };
}

async function draw(chart) {
  const { data, layout } = figureOf(chart);
  const isTree = chart.classList.contains("tree");
  layout.margin = isTree ? { l: 0, r: 0, t: 0, b: 0 } : { l: 10, r: 10, t: 24, b: 10 };
  layout.legend = { orientation: "h", font: { size: 11 }, x: 0, y: 1, yanchor: "bottom", maxheight: 2000 };
  layout.modebar = { bgcolor: "transparent", color: "#98a2b0", activecolor: "#3577c2" };
  chart.style.setProperty("--legend", `${legendHeight(chart, data, layout)}px`);
  if (chart.id === "front") Object.assign(data[0], ringAround(data));
  if (isTree) {
    frameTree(chart, layout);
    data.at(-1).textfont.size = treeFont(chart, layout);
  }
  await Plotly.newPlot(chart, data, layout, {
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
    const resize = () => Plotly.restyle(chart, { "textfont.size": treeFont(chart, chart.layout) }, [data.length - 1]);
    chart.on?.("plotly_relayout", resize);
  }
  if (chart.id === "front") chart.on?.("plotly_click", ({ points }) => pick(points[0].customdata));
}

function frameTree(chart, layout) {
  const [[left, right], [bottom, top]] = [layout.xaxis.range, layout.yaxis.range];
  const across = Math.min(Math.max(chart.clientWidth / (right - left), 0.5), TREE_MAGNIFIED);
  chart.style.height = `${Math.min(Math.max((top - bottom) * across, 100), 600)}px`;
  const { clientWidth: width, clientHeight: height } = chart;
  const zoom = Math.min(width / (right - left), height / (top - bottom), TREE_MAGNIFIED);
  const around = (middle, pixels) => [middle - pixels / zoom / 2, middle + pixels / zoom / 2];
  layout.xaxis.range = around((left + right) / 2, width);
  layout.yaxis.range = around((bottom + top) / 2, height);
}

// Plotly zooms shapes, but leaves text at its size.
function treeFont(chart, layout) {
  const [left, right] = layout.xaxis.range;
  return Math.max(1, (TREE_FONT * chart.clientWidth) / (right - left));
}

// Only the charts that are on show exist. Each is begun, and for print laid out, before this returns.
function redraw(again) {
  for (const frame of all(".typeset").filter(isShown)) wrapFormula(frame);
  for (const table of all(".scroll table").filter(isShown)) {
    table.style.zoom = 1;
    if (isPrinting()) table.style.zoom = Math.min(1, (0.99 * table.parentNode.clientWidth) / table.offsetWidth);
  }
  for (const chart of all(".chart")) if (chart.data && (again || !isShown(chart))) Plotly.purge(chart);
  return Promise.all(all(".chart").filter((chart) => isShown(chart) && !chart.data).map(draw));
}

// One at a time, so that a quick second pick removes no chart that is half drawn.
let drawn = Promise.resolve();
const refresh = (again) => (drawn = drawn.catch(() => {}).then(() => redraw(again)));

async function pick(index, focus = true) {
  current = index;
  members.forEach((row, position) => {
    row.setAttribute("aria-current", position === index);
    row.tabIndex = position === index ? 0 : -1;
  });
  reveal(members[index]);
  if (focus) members[index].focus({ preventScroll: true });
  for (const part of all("[data-member]")) part.hidden = part.dataset.member !== String(index);
  await refresh();
  const front = document.getElementById("front");
  const { x, y } = ringAround(front.data);
  await Plotly.restyle(front, { x: [x], y: [y] }, [0]);
}

// Not `scrollIntoView`, which would scroll the page as well.
function reveal(row) {
  const list = row.closest(".scroll");
  const top = row.getBoundingClientRect().top - list.getBoundingClientRect().top + list.scrollTop;
  const above = top - list.querySelector("thead").offsetHeight;
  list.scrollTop = Math.min(Math.max(list.scrollTop, top + row.offsetHeight - list.clientHeight), above);
}

members.forEach((row, index) => {
  row.addEventListener("click", () => pick(index));
  row.addEventListener("keydown", (event) => {
    const next = current + { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (!members[next]) return;
    event.preventDefault();
    pick(next);
  });
});

// The switch holds for that target in every formula.
for (const box of all("input.log")) {
  const placeOf = (each) => [...each.closest("[data-member]").querySelectorAll(".fit")].indexOf(each.closest(".fit"));
  box.addEventListener("change", () => {
    for (const other of all("input.log").filter((each) => placeOf(each) === placeOf(box))) {
      other.checked = box.checked;
      for (const part of other.closest(".fit").querySelectorAll("[data-axes]")) {
        part.hidden = (part.dataset.axes === "log") !== box.checked;
      }
    }
    refresh();
  });
}

// Plotly would take a swipe or the wheel from the page. A tap still reaches it, as a click.
for (const chart of all(".chart")) {
  const leaveToPage = (event) => event.ctrlKey || event.metaKey || event.stopPropagation();
  for (const kind of ["touchstart", "wheel"]) chart.addEventListener(kind, leaveToPage, { capture: true, passive: true });
}

function layOutForPaper(printing) {
  if (printing === isPrinting()) return;
  document.documentElement.classList.toggle("printing", printing);
  drawn = redraw(true); // at once: the browser does not wait
}
addEventListener("beforeprint", () => layOutForPaper(true));
addEventListener("afterprint", () => layOutForPaper(matchMedia("print").matches));
matchMedia("print").addEventListener("change", ({ matches }) => layOutForPaper(matches));
darkTheme.addEventListener("change", () => isPrinting() || refresh(true));

let width = innerWidth;
let resizing;
addEventListener("resize", () => {
  if (innerWidth === width || isPrinting()) return; // a phone's bars change only the height
  width = innerWidth;
  clearTimeout(resizing);
  resizing = setTimeout(() => refresh(true), 100);
});

for (const button of all(".copyable button")) {
  button.addEventListener("click", async () => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    await navigator.clipboard?.writeText(text.textContent);
  });
}

document.documentElement.classList.toggle("printing", matchMedia("print").matches);
(current < 0 ? refresh() : pick(current, false)).then(() => (document.body.dataset.ready = "true"));
