// Every page works without this. It adds local times, live updates, chart read-outs and the score box.

const POLL_MS = 5000;
const REST_FACTOR = 50; // a page waits this many times as long as its last update took, so a busy server is left alone
const TYPING_MS = 150;
const FORMS = {
  full: new Intl.DateTimeFormat([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }),
  day: new Intl.DateTimeFormat([], { year: "numeric", month: "short", day: "numeric" }),
  clock: new Intl.DateTimeFormat([], { timeStyle: "medium" }),
};
const main = document.querySelector("main");
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = FORMS[time.dataset.form].format(new Date(time.dateTime));
  }
  return root;
}

async function load(address, options) {
  const response = await fetch(address, options);
  return [response, localise(new DOMParser().parseFromString(await response.text(), "text/html"))];
}

// Changes only what differs, so that focus, selection, scrolling, typed text and open details stay.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.isEqualNode(fresh) || ["FORM", "OUTPUT"].includes(old.nodeName)) return;
  if (!old.attributes) return void (old.nodeValue = fresh.nodeValue);
  if (old.nodeName !== "DETAILS") {
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  freshes.forEach((node, place) => (olds[place] ? patch(olds[place], node) : old.append(node)));
  olds.slice(freshes.length).forEach((node) => node.remove());
}

async function stayLive() {
  for (let took = 0; "live" in main.dataset; ) {
    await sleep(Math.min(Math.max(POLL_MS, REST_FACTOR * took), 60_000));
    if (document.hidden) await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    const began = performance.now();
    const address = location.pathname + (main.dataset.live || location.search);
    const [response, page] = await load(address, { headers: { "x-console-poll": "1" } }).catch(() => []);
    took = performance.now() - began;
    if (response?.status === 401) return location.reload();
    document.getElementById("offline").hidden = Boolean(response?.ok);
    if (response?.ok) patch(main, page.querySelector("main"));
  }
}

// The server never sees a link's #fragment, and a long session has several pages.
function findReply() {
  const address = new URL(location);
  const reply = address.hash.match(/^#r-(\w+)$/)?.[1];
  if (reply && !document.getElementById(`r-${reply}`) && address.searchParams.get("reply") !== reply) {
    address.searchParams.set("reply", reply);
    location.replace(address);
  }
}

function pointAt(chart, column) {
  chart.querySelector(".pointed")?.classList.remove("pointed");
  column?.classList.add("pointed");
  chart.querySelector("output").value = column ? `${FORMS.full.format(column.dataset.at * 1000)}: ${column.dataset.says}` : "";
}

function readChartByKey(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || !event.target.matches(".chart")) return;
  const columns = [...event.target.querySelectorAll("[data-says]")];
  const place = columns.findIndex((column) => column.matches(".pointed"));
  pointAt(event.target, columns.at(place < 0 ? -1 : (place + step) % columns.length));
  event.preventDefault();
}

async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  // Over plain HTTP there is no clipboard, and the text is left selected.
  const copied = await navigator.clipboard?.writeText(button.previousElementSibling.textContent).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
  await sleep(1500);
  button.textContent = "Copy";
}

function scoreWhileTyping(form) {
  const result = document.getElementById("score");
  let edits = 0;
  form.addEventListener("input", async () => {
    const edit = ++edits;
    await sleep(TYPING_MS);
    if (edit !== edits) return;
    const [, page] = await load(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => []);
    if (edit !== edits) return;
    const fault = page?.querySelector("[role=alert]")?.textContent ?? "No score came back. Reload the page.";
    result.replaceChildren(...(page?.getElementById("score")?.childNodes ?? [fault]));
  });
}

async function listModels(status) {
  const failed = { models: [], faults: ["The models could not be listed."] };
  const { models, faults } = await fetch("/console/models").then((response) => response.json()).catch(() => failed);
  document.getElementById("models").replaceChildren(...models.map((name) => new Option(name)));
  status.textContent = faults.join(" ");
}

localise(document);
findReply();
stayLive();
document.querySelectorAll("[data-score]").forEach(scoreWhileTyping);
document.querySelectorAll("#listing").forEach(listModels);
document.querySelectorAll("[name=next]").forEach((next) => (next.value += location.hash));
addEventListener("hashchange", findReply);
main.addEventListener("keydown", readChartByKey);
main.addEventListener("click", ({ target }) => target.matches("[data-copy]") && copy(target));
main.addEventListener("submit", ({ submitter }) => submitter?.dataset.busy && (submitter.textContent = submitter.dataset.busy));
main.addEventListener("pointerover", ({ target }) => {
  const chart = target.closest(".chart");
  if (chart) pointAt(chart, target.closest("[data-says]"));
});
for (const leaving of ["pointerleave", "blur"]) {
  const isOver = (event) => event.target.matches(".chart") && event.pointerType !== "touch";
  main.addEventListener(leaving, (event) => isOver(event) && pointAt(event.target, null), true);
}
