// Hands a timeline to Perfetto's UI. It goes from one window to the other, and to no server.
"use strict";

// The UI answers once it has loaded, and loses what is sent before.
function whenReady(ui, origin) {
  return new Promise((resolve, reject) => {
    const deadline = Date.now() + 60000;
    const finish = (settle, outcome) => {
      clearInterval(timer);
      removeEventListener("message", listen);
      settle(outcome);
    };
    const listen = (event) => {
      if (event.source === ui && event.origin === origin && event.data === "PONG") finish(resolve);
    };
    const timer = setInterval(() => {
      if (!ui.closed && Date.now() < deadline) return ui.postMessage("PING", origin);
      finish(reject, new Error(`${origin} did not answer. Download the timeline instead.`));
    }, 100);
    addEventListener("message", listen);
  });
}

async function load(timeline) {
  const url = new URL(timeline, location.href);
  url.username = url.password = "";
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response.arrayBuffer();
}

async function handOver({ timeline, title, perfetto }) {
  // Before anything is awaited, or the browser takes it for a pop-up.
  const ui = open(perfetto);
  if (!ui) throw new Error("The browser did not let Perfetto's window open.");
  const origin = new URL(perfetto).origin;
  try {
    const [buffer] = await Promise.all([load(timeline), whenReady(ui, origin)]);
    ui.postMessage({ perfetto: { buffer, title } }, origin);
  } catch (error) {
    ui.close();
    throw error;
  }
}

for (const button of document.querySelectorAll("button[data-timeline]")) {
  button.addEventListener("click", () => {
    const trouble = document.getElementById("trouble");
    trouble.textContent = "";
    handOver(button.dataset).catch((error) => (trouble.textContent = error.message));
  });
}
