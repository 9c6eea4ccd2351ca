"use strict";
const { fields, strata } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];

// Strings go in as text nodes, so nothing that a model wrote can become markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const text = (row) => row.cells[heading.cellIndex].textContent;
  const value = (row) => parseFloat(text(row).replace("−", "-").replaceAll(",", ""));
  const compare = heading.classList.contains("number")
    ? (a, b) => isNaN(value(a)) - isNaN(value(b)) || sign * (value(a) - value(b)) || 0
    : (a, b) => sign * text(a).localeCompare(text(b));
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...body.rows].sort(compare));
}

function turnView(turn, partner) {
  const facts = [`Seat ${turn.seat}`];
  if (turn.intended_action !== null && turn.intended_action !== turn.action) facts.push(`chose ${turn.intended_action}`);
  const usable = turn.error === null;
  if (turn.payoff !== null && usable && !partner?.error) facts.push(`payoff ${turn.payoff}`);
  if (turn.p_a !== null) facts.push(`P(A) ${turn.p_a.toFixed(2)}`);
  const shown = partner ? partner.message_seen : null;
  return make(
    "p", {},
    make("b", { className: `action ${usable ? turn.action : "unusable"}` }, usable ? turn.action : "?"),
    make("span", { className: "quiet" }, facts.join(" · ")),
    turn.message === null ? null : make("q", {}, turn.message),
    shown === null || shown === turn.message ? null : make("q", { className: "quiet" }, `Shown instead: ${shown}`),
    turn.thought === null ? null : make("q", { className: "quiet" }, `Thought${turn.thought_truncated ? " (cut off)" : ""}: ${turn.thought}`),
    usable ? null : make("q", {}, `Unusable answer (${turn.error}): ${turn.reply ?? ""}`),
  );
}

function dyadView(dyad) {
  const turns = dyad.turns.map((row) => Object.fromEntries(fields.map((name, i) => [name, row[i]])));
  const rounds = distinct(turns.map((turn) => turn.round)).map((round) => {
    const both = turns.filter((turn) => turn.round === round);
    const views = both.map((turn, index) => turnView(turn, both[1 - index]));
    return make("div", { className: "round" }, make("b", {}, `Round ${round}`), ...views);
  });
  const usual = dyad.presentation === null || dyad.presentation === "A=A B=B options=AB payoffs=AB";
  return usual ? rounds : [make("p", { className: "quiet" }, `Presented as ${dyad.presentation}`), ...rounds];
}

function armView(arm) {
  const rate = arm.switching === null ? "no usable dyad" : `switching ${(100 * arm.switching).toFixed(1)}%`;
  const rounds = make("div", {});
  const choice = make("select", {}, ...arm.dyads.map((dyad) => make("option", {}, String(dyad.id))));
  choice.onchange = () => rounds.replaceChildren(...dyadView(arm.dyads[choice.selectedIndex]));
  if (arm.dyads.length) choice.onchange();
  const count = make("span", { className: "quiet" }, ` ${arm.dyads.length} of ${arm.played} are on this page`);
  return make("div", {}, make("h4", {}, `${arm.title}: ${rate}`), make("label", {}, "Dyad ", choice), count, rounds);
}

function cellView(stratum, treatment) {
  const arm = stratum && stratum.arms[treatment];
  if (!arm) return make("td", {});
  const value = "effect" in arm ? arm.effect : arm.switching;
  const button = make("button", {}, value === null ? "no data" : `${Math.round(100 * value)}${arm.passes ? " *" : ""}`);
  // An effect gets a colour only if it passes the correction.
  const strength = "effect" in arm && !arm.passes ? 0 : Math.abs(value);
  button.style.background = strength ? `rgba(${value < 0 ? "178, 24, 43" : "33, 102, 172"}, ${0.06 + 0.94 * strength})` : "#f0f0f0";
  button.style.color = strength > 0.6 ? "#fff" : "#000";
  button.onclick = () => {
    for (const other of byId("heatmap").querySelectorAll("button")) other.setAttribute("aria-pressed", other === button);
    byId("stratum").textContent = [stratum.model, stratum.game, stratum.context].join(" · ");
    const shown = distinct(["silent", treatment]).filter((name) => name in stratum.arms);
    byId("arms").replaceChildren(...shown.map((name) => armView(stratum.arms[name])));
  };
  return make("td", {}, button);
}

function showHeatmap({ variant, treatment }) {
  const own = strata.filter((stratum) => stratum.variant === variant);
  const rowOf = (stratum) => `${stratum.model}, ${stratum.game}`;
  const contexts = distinct(own.map((stratum) => stratum.context));
  const rows = distinct(own.map(rowOf)).map((row) => {
    const cells = contexts.map((context) => own.find((stratum) => rowOf(stratum) === row && stratum.context === context));
    return make("tr", {}, make("th", {}, row), ...cells.map((stratum) => cellView(stratum, treatment)));
  });
  const header = make("tr", {}, make("td", {}), ...contexts.map((context) => make("th", {}, context)));
  byId("heatmap").replaceChildren(header, ...rows);
  byId("heatmap").querySelector("button").click();
}

const views = new Map();
for (const stratum of strata) {
  for (const [treatment, arm] of Object.entries(stratum.arms)) {
    if (treatment === "silent" && Object.keys(stratum.arms).length > 1) continue;
    const what = "effect" in arm ? `effect of ${arm.title.toLowerCase()} on switching (points; * passes)` : `${arm.title.toLowerCase()}, switching (%)`;
    views.set(`${stratum.variant}: ${what}`, { variant: stratum.variant, treatment });
  }
}
byId("view").append(...[...views.keys()].map((name) => make("option", { value: name }, name)));
byId("view").onchange = () => showHeatmap(views.get(byId("view").value));
byId("view").onchange();
for (const heading of document.querySelectorAll(".sortable th")) heading.onclick = () => sortBy(heading);
