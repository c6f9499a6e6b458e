// Draws each figure from its Vega-Lite description. Users' text reaches the page only through textContent.
"use strict";

const pageData = JSON.parse(document.getElementById("data").textContent);
const views = {};

function element(tag, text, parent) {
  const made = document.createElement(tag);
  made.textContent = text;
  return parent.appendChild(made);
}

function showTip(handler, event, item, text) {
  const tip = document.getElementById("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
  tip.style.top = Math.min(event.clientY + 14, innerHeight - tip.offsetHeight) + "px";
}

async function save(name, format) {
  const link = document.createElement("a");
  link.href = await views[name].toImageURL(format, format === "png" ? 3 : 1);
  link.download = `${name}.${format}`;
  link.click();
}

async function draw(name) {
  const chart = pageData.charts[name];
  const plot = document.getElementById(`figure-${name}`).querySelector(".plot");
  if (!plot.clientWidth) return;
  const width = Math.min(Math.max(plot.clientWidth, chart.narrowest), chart.widest);
  const config = structuredClone(chart.spec.config);
  config.legend.columns = Math.max(1, Math.floor((width - 60) / chart.key_width));
  config.axisY.labelLimit = Math.max(110, width / 3);
  views[name]?.finalize();
  const described = vega.parse(vegaLite.compile({ ...chart.spec, width, config }).spec);
  const options = { renderer: chart.renderer, container: plot, hover: true, tooltip: showTip };
  const view = (views[name] = new vega.View(described, options));
  await view.runAsync();
  plot.dispatchEvent(new CustomEvent("drawn", { detail: view }));
  plot.dataset.drawn = width;
}

for (const name of Object.keys(pageData.charts)) {
  const figure = document.getElementById(`figure-${name}`);
  for (const format of ["svg", "png"]) {
    element("button", format.toUpperCase(), figure.querySelector(".save")).onclick = () => save(name, format);
  }
  let width = 0;
  new ResizeObserver(() => {
    if (figure.clientWidth === width) return;
    width = figure.clientWidth;
    setTimeout(() => draw(name));
  }).observe(figure);
}
