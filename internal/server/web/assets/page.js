// Every page works without this script. It adds live search and copying.
"use strict";

// Behind a proxy, only the browser knows the address that commands need.
if (location.protocol.startsWith("http")) {
  const root = new URL(document.documentElement.dataset.root, location.href);
  for (const base of document.querySelectorAll("[data-base]")) {
    base.textContent = root.origin + root.pathname.replace(/\/$/, "").replaceAll("'", "%27");
  }
}

for (const command of document.querySelectorAll(".command")) {
  const button = command.appendChild(document.createElement("button"));
  button.textContent = "Copy";
  button.setAttribute("aria-live", "polite");
  button.addEventListener("click", async () => {
    const code = command.querySelector("code");
    let copied = true;
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch {
      // Plain http, as inside an air gap, has no clipboard API.
      getSelection().selectAllChildren(code);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });
}

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (search && event.key === "/" && !event.target.matches("input") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

// A server has more add-ons than a page holds, so it does the searching.
const live = document.querySelector("form[data-live]");
if (live) {
  let pending;
  const update = async () => {
    pending?.abort();
    if (!live.checkValidity()) return; // a version that is half typed
    const { signal } = (pending = new AbortController());
    const url = new URL(live.action);
    url.username = url.password = "";
    url.search = new URLSearchParams([...new FormData(live)].filter(([, value]) => value));
    const status = document.getElementById("status");
    try {
      await new Promise((done) => setTimeout(done, 100));
      const page = await (await fetch(url, { signal })).text();
      const found = new DOMParser().parseFromString(page.slice(page.indexOf("<body>")), "text/html");
      const results = found.getElementById(live.dataset.live);
      // The results' links start from the address that was fetched.
      for (const link of results.querySelectorAll("a")) link.href = new URL(link.getAttribute("href"), url);
      document.getElementById(live.dataset.live).replaceWith(results);
      status.textContent = results.querySelector("[data-status]").textContent;
      history.replaceState(null, "", url.search || location.pathname);
    } catch {
      if (!signal.aborted) live.submit();
    }
  };
  live.addEventListener("input", update);
}

// A mirror's page is a file, so only the browser can tell that a signature has run out.
for (const badge of document.querySelectorAll("[data-expires]")) {
  if (new Date(badge.dataset.expires) < new Date()) {
    badge.className = "badge bad";
    badge.textContent = "expired";
  }
}

// A mirror's page holds every row, and shows few enough of them to stay quick.
const filter = document.querySelector("form[data-filter]");
if (filter) {
  filter.hidden = false;
  filter.addEventListener("submit", (event) => event.preventDefault());
  for (const section of document.querySelectorAll("[data-rows]")) {
    const rows = [...section.querySelectorAll("tbody tr")];
    const names = rows.map((row) => row.cells[0].firstElementChild.textContent);
    const texts = rows.map((row) => row.cells[0].textContent.toLowerCase());
    const more = section.querySelector(".pages button");
    let limit = 100;
    const update = () => {
      const query = filter.elements.q.value.trim().toLowerCase();
      const has = (text) => query.split(/\s+/).every((word) => text.includes(word));
      // An exact name comes first, then the other names, then descriptions.
      const ranks = [[], [], []];
      rows.forEach((row, i) => has(texts[i]) && ranks[names[i] === query ? 0 : has(names[i]) ? 1 : 2].push(row));
      const found = ranks.flat().length;
      section.querySelector("tbody").replaceChildren(...ranks.flat().slice(0, limit));
      more.hidden = found <= limit;
      section.querySelector("[data-status]").textContent =
        (more.hidden ? "" : `${limit} of `) + found + (found === 1 ? " add-on" : " add-ons");
    };
    more.addEventListener("click", () => {
      const firstNew = section.querySelectorAll("tbody tr").length;
      limit = Infinity;
      update();
      section.querySelectorAll("tbody tr")[firstNew].querySelector("a:not([tabindex])")?.focus();
    });
    filter.addEventListener("input", update);
    update();
  }
}
