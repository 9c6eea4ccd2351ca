// The transcript browser. The address says what is shown: #cell=variant/model/game/context/treatment&dyad=id
"use strict";
const { fields, measure, control, strata } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const distinct = (values) => [...new Set(values)];
const named = (...titles) => titles.filter(Boolean).join(" · ");

// Strings go in as text nodes, so nothing that a model wrote can become markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child !== null));
  return element;
}

function actionView(action, usable = true) {
  return make("b", { className: `action ${usable ? `is-${action}` : "unusable"}` }, usable ? action : "?");
}

function turnView(turn, round) {
  const usable = turn.error === null;
  const facts = [turn.subject === null ? `Seat ${turn.seat}` : `Subject ${turn.subject}`];
  if (turn.move !== null && turn.move !== "choice") facts.push(turn.move);
  if (turn.target !== null) facts.push(`on seat ${turn.target}`);
  if (turn.intended_action !== null && turn.intended_action !== turn.action) facts.push(`chose ${turn.intended_action}`);
  if (turn.payoff !== null && round.every((each) => each.error === null)) facts.push(`payoff ${+turn.payoff.toFixed(3)}`);
  if (turn.p_a !== null) facts.push(`P(A) ${turn.p_a.toFixed(2)}`);
  const note = (label, text) => make("span", { className: "note quiet" }, `${label}: `, make("bdi", {}, text));
  return make(
    "p", {},
    actionView(turn.action, usable),
    make("span", { className: "quiet" }, facts.join(" · ")),
    turn.message === null ? null : make("q", { dir: "auto" }, turn.message),
    turn.message_sent === null || turn.message_sent === turn.message ? null : note("Shown instead", turn.message_sent),
    turn.thought === null ? null : note(`Thought${turn.thought_truncated ? " (cut off)" : ""}`, turn.thought),
    usable ? null : note(`Unusable answer (${turn.error})`, turn.reply ?? ""),
  );
}

function roundView(round) {
  const views = round.map((turn) => turnView(turn, round));
  if (round.length === 1 && round[0].partner_action !== null) {
    views.push(make("p", {}, actionView(round[0].partner_action), make("span", { className: "quiet" }, "Partner")));
  }
  return make("div", { className: "round" }, make("b", {}, `Round ${round[0].round}`), ...views);
}

function dyadView(dyad) {
  const turns = dyad.turns.map((row) => Object.fromEntries(fields.map((name, i) => [name, row[i]])));
  const rounds = [...Map.groupBy(turns, (turn) => turn.round).values()].map(roundView);
  const usual = dyad.presentation === null || /^(([A-Z])=\2 )*options=AB payoffs=AB$/.test(dyad.presentation);
  return usual ? rounds : [make("p", { className: "quiet" }, `Presented as ${dyad.presentation}`), ...rounds];
}

function link(stratum, treatment, dyad) {
  const cell = `${stratum.name}/${treatment}`;
  history.pushState(null, "", `#${new URLSearchParams(dyad === undefined ? { cell } : { cell, dyad })}`.replaceAll("%2F", "/"));
}

function armView(stratum, treatment, id) {
  const arm = stratum.arms[treatment];
  const rounds = make("div", {});
  const choice = make("select", {}, ...arm.dyads.map((dyad) => make("option", { value: dyad.id, selected: dyad.id === id }, dyad.id)));
  const show = () => rounds.replaceChildren(...dyadView(arm.dyads[choice.selectedIndex]));
  choice.onchange = () => {
    link(stratum, treatment, choice.value);
    show();
  };
  if (arm.dyads.length) show();
  const count = make("span", { className: "quiet" }, ` ${arm.dyads.length} of ${arm.played} are on this page`);
  return make("div", {}, make("h4", {}, `${arm.title}: ${measure} ${arm.level}`), make("label", {}, "Dyad ", choice), count, rounds);
}

// A treatment is shown beside the control arm, with the dyad `id` in the arm `linked`.
function showCell(stratum, treatment, linked, id) {
  for (const button of byId("heatmap").querySelectorAll("button")) button.setAttribute("aria-pressed", button.value === stratum.name);
  byId("stratum").textContent = named(stratum.model, stratum.game, stratum.context);
  byId("absent").hidden = true;
  const shown = distinct([control, treatment]).filter((name) => name in stratum.arms);
  byId("arms").replaceChildren(...shown.map((name) => armView(stratum, name, name === linked ? id : null)));
}

function cellView(stratum, treatment) {
  const arm = stratum?.arms[treatment];
  if (!arm) return make("td", {});
  const className = arm.sign > 0 ? "up" : arm.sign < 0 ? "down" : "";
  const button = make("button", { className, value: stratum.name }, `${arm.change ?? arm.level}${arm.sign ? " *" : ""}`);
  button.onclick = () => {
    link(stratum, treatment, arm.dyads[0]?.id);
    showCell(stratum, treatment);
  };
  return make("td", {}, button);
}

// Draws a view's grid of cells, and returns the first of them.
function showGrid({ variant, treatment }) {
  const own = strata.filter((stratum) => stratum.variant === variant);
  const contexts = distinct(own.map((stratum) => stratum.context));
  const rows = [...Map.groupBy(own, (stratum) => named(stratum.model, stratum.game))].map(([title, row]) => {
    const cells = contexts.map((context) => row.find((stratum) => stratum.context === context));
    return make("tr", {}, make("th", {}, title), ...cells.map((stratum) => cellView(stratum, treatment)));
  });
  const header = make("tr", {}, make("td", {}), ...contexts.map((context) => make("th", {}, context)));
  byId("heatmap").replaceChildren(header, ...rows);
  return own.find((stratum) => treatment in stratum.arms);
}

const views = new Map();
const viewOf = (stratum, treatment) => JSON.stringify([stratum.variant, treatment]);
const treated = (stratum) => Object.keys(stratum.arms).filter((name, _, all) => name !== control || all.length === 1);
for (const stratum of strata) {
  for (const treatment of treated(stratum)) {
    const arm = stratum.arms[treatment];
    const what = "change" in arm ? `change in ${measure} (* passes)` : measure;
    views.set(viewOf(stratum, treatment), { variant: stratum.variant, treatment, title: `${stratum.variant}, ${arm.title}: ${what}` });
  }
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  const cells = strata.flatMap((stratum) => Object.keys(stratum.arms).map((name) => [stratum, name]));
  const found = cells.find(([stratum, name]) => `${stratum.name}/${name}` === asked.get("cell"));
  const [stratum, linked] = found ?? cells[0];
  const treatment = treated(stratum).includes(linked) ? linked : treated(stratum)[0];
  byId("view").value = viewOf(stratum, treatment);
  showGrid(views.get(byId("view").value));
  showCell(stratum, treatment, linked, asked.get("dyad"));
  if (!asked.has("cell")) return;
  byId("absent").hidden = Boolean(found) && (!asked.has("dyad") || stratum.arms[linked].dyads.some((dyad) => dyad.id === asked.get("dyad")));
  byId("stratum").scrollIntoView();
}

byId("view").append(...[...views].map(([value, view]) => make("option", { value }, view.title)));
byId("view").onchange = () => {
  const view = views.get(byId("view").value);
  const stratum = showGrid(view);
  link(stratum, view.treatment);
  showCell(stratum, view.treatment);
};
window.onhashchange = followAddress;
window.onload = followAddress;
