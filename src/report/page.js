"use strict";

// A chart gives its values under the pointer, and at the arrow keys.

function stopsOf(plot) {
  plot.stops ??= JSON.parse(plot.dataset.stops);
  return plot.stops;
}

function readOut(plot, wanted) {
  const stops = stopsOf(plot);
  if (stops.length === 0) return;
  plot.stop = Math.max(0, Math.min(stops.length - 1, wanted));
  const [position, text] = stops[plot.stop];
  const output = plot.querySelector("output");
  plot.style.setProperty("--position", position);
  output.textContent = text;
  output.hidden = false;
}

function hideReadOut(plot) {
  plot.stop = undefined;
  plot.querySelector("output").hidden = true;
}

function onPlot(eventName, handle) {
  document.addEventListener(eventName, (event) => {
    const plot = event.target.closest?.(".plot");
    if (plot) handle(plot, event);
  });
}

function followPointer(plot, event) {
  const box = plot.getBoundingClientRect();
  const distances = stopsOf(plot).map(([position]) => Math.abs(box.left + position * box.width - event.clientX));
  readOut(plot, distances.indexOf(Math.min(...distances)));
}

onPlot("pointermove", followPointer);
onPlot("pointerdown", followPointer);
onPlot("pointerout", (plot) => plot === document.activeElement || hideReadOut(plot));
onPlot("focusin", (plot) => readOut(plot, plot.stop ?? 0));
onPlot("focusout", hideReadOut);
onPlot("keydown", (plot, event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (move === undefined) return;
  event.preventDefault();
  readOut(plot, (plot.stop ?? 0) + move);
});

// A live page replaces its content, and keeps the reader's place. A reload would lose it.

function nameOf(element) {
  return element.getAttribute("href") ?? element.getAttribute("aria-label");
}

function replaceContent(fresh) {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const focused = nameOf(document.activeElement);
  const scrolls = all(".card").map((card) => card.scrollLeft);
  const stops = all(".plot").map((plot) => plot.stop);
  document.querySelector("main").replaceWith(fresh);
  all(".card").forEach((card, index) => (card.scrollLeft = scrolls[index] ?? 0));
  all(".plot").forEach((plot, index) => stops[index] === undefined || readOut(plot, stops[index]));
  all("a, .plot").find((element) => nameOf(element) === focused)?.focus({ preventScroll: true });
}

async function refresh(period) {
  try {
    const reply = await fetch(location, { signal: AbortSignal.timeout(10000) });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    if (!fresh) throw new Error("the reply is not a page");
    replaceContent(fresh);
  } catch {
    document.querySelector("main").classList.add("unreachable");
  }
  setTimeout(refresh, period, period);
}

const period = 1000 * document.body.dataset.refreshSeconds;
if (period) setTimeout(refresh, period, period);
