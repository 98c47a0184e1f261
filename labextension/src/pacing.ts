/** Keeps what the broker streams from slowing the rest of Lab. */

/** By then a key is on the screen, and even a fast typist's next one is some way off. */
const KEY_SHOWN_MS = 30;
/** After so long without a key, the typing is over. */
const TYPING_MS = 200;

let typedAt = -Infinity;
const waitingForKey: (() => void)[] = [];

function onKey({ target }: KeyboardEvent): void {
  if (target instanceof Element && target.closest('.cm-editor, .xterm')) {
    typedAt = performance.now();
    setTimeout(() => waitingForKey.splice(0).forEach((resume) => resume()), KEY_SHOWN_MS);
  }
}

window.addEventListener('keydown', onKey, { capture: true, passive: true });

/** Resolves at once, unless the user is typing: then after the next key, or when none comes. */
export async function betweenKeys(): Promise<void> {
  const leftMs = typedAt + TYPING_MS - performance.now();
  if (leftMs > 0) {
    await new Promise<void>((resume) => {
      waitingForKey.push(resume);
      setTimeout(resume, leftMs);
    });
  }
}

/** Returns what asks for a `draw`. That comes at most once an interval, and between keys. */
export function paced(intervalMs: number, draw: () => void): () => void {
  let isAsked = false;
  let drawnAt = -Infinity;
  const drawBetweenKeys = async () => {
    await betweenKeys();
    isAsked = false;
    drawnAt = performance.now();
    draw();
  };
  return () => {
    if (!isAsked) {
      isAsked = true;
      const pauseMs = Math.max(0, drawnAt + intervalMs - performance.now());
      setTimeout(() => void drawBetweenKeys(), pauseMs);
    }
  };
}
