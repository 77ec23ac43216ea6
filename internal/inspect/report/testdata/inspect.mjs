// Opens a file in Chromium, in both colour schemes, and prints what the browser made of it.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [playwright, executablePath, ...files] = process.argv.slice(2);
const { chromium } = createRequire(import.meta.url)(playwright);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const views = [];
const page = await browser.newPage();
let requests, complaints;
page.on("request", () => requests++);
page.on("console", (message) => complaints.push(message.text()));
for (const file of files) {
  [requests, complaints] = [0, []];
  await page.goto(pathToFileURL(file).href);
  for (const [colorScheme, width] of [["light", 1000], ["dark", 375]]) {
    await Promise.all([page.emulateMedia({ colorScheme }), page.setViewportSize({ width, height: 800 })]);
    views.push({ file, colorScheme, requests, complaints, ...(await page.evaluate(inspect)) });
  }
}
await browser.close();
console.log(JSON.stringify(views));

function inspect() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const luminance = (colour) =>
    colour.match(/[\d.]+/g).slice(0, 3).map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
      .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const card = getComputedStyle(document.querySelector("section, .card"));
  const ground = luminance(document.body ? card.backgroundColor : card.fill);
  const inks = [...all("text").map((e) => getComputedStyle(e).fill), ...all("p, td, th, li").map((e) => getComputedStyle(e).color)];
  const outside = (e) => {
    const [box, frame] = [e.getBoundingClientRect(), e.ownerSVGElement.getBoundingClientRect()];
    return box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2 || box.bottom > frame.bottom + 2;
  };
  return {
    text: document.documentElement.textContent,
    elements: [...new Set(all("*").map((e) => e.localName))],
    attributes: [...new Set(all("*").flatMap((e) => e.getAttributeNames()))],
    charts: all("svg").length,
    dark: ground < 0.5,
    contrast: Math.min(...inks.map(luminance).map((ink) => Math.max(ink / ground, ground / ink))),
    clipped: all("svg text, svg rect").filter(outside).map((e) => e.outerHTML),
    overflows: !!document.body && document.documentElement.scrollWidth > innerWidth,
  };
}
