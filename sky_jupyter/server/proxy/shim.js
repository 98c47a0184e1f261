// Runs first in a page on Jupyter's origin, so that an application written for "/" works below
// a prefix and in a sandbox. It is a convenience: a page that undoes it gains nothing.
(() => {
  const { prefix, cookiePrefix } = document.currentScript.dataset;

  const inside = (address) => {
    if (typeof address !== "string" && !(address instanceof URL)) return address;
    let url;
    try {
      url = new URL(address, document.baseURI);
    } catch {
      return address;
    }
    if (url.host !== location.host || `${url.pathname}/`.startsWith(`${prefix}/`)) return address;
    url.pathname = prefix + url.pathname;
    return url.href;
  };

  const redirect = (owner, name, index) => {
    const moved = (args) => args.map((each, at) => (at === index ? inside(each) : each));
    owner[name] = new Proxy(owner[name], {
      apply: (target, self, args) => Reflect.apply(target, self, moved(args)),
      construct: (target, args, kind) => Reflect.construct(target, moved(args), kind),
    });
  };
  for (const name of ["fetch", "Request", "WebSocket", "EventSource", "Worker", "open"]) {
    redirect(window, name, 0);
  }
  redirect(XMLHttpRequest.prototype, "open", 1);
  redirect(Navigator.prototype, "sendBeacon", 0);
  redirect(History.prototype, "pushState", 2);
  redirect(History.prototype, "replaceState", 2);

  for (const [kind, name] of [
    [HTMLScriptElement, "src"],
    [HTMLImageElement, "src"],
    [HTMLIFrameElement, "src"],
    [HTMLMediaElement, "src"],
    [HTMLLinkElement, "href"],
    [HTMLAnchorElement, "href"],
  ]) {
    const { set } = Object.getOwnPropertyDescriptor(kind.prototype, name);
    Object.defineProperty(kind.prototype, name, {
      set(value) {
        set.call(this, inside(value));
      },
    });
  }

  if (cookiePrefix) {
    // The application's cookies are stored under other names, apart from Jupyter's.
    const { get, set } = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
    Object.defineProperty(document, "cookie", {
      get: () =>
        get
          .call(document)
          .split("; ")
          .filter((each) => each.startsWith(cookiePrefix))
          .map((each) => each.slice(cookiePrefix.length))
          .join("; "),
      set: (text) =>
        set.call(document, cookiePrefix + text.trim().replace(/;\s*path=\//i, `; path=${prefix}/`)),
    });
    return;
  }

  // In a sandbox, merely looking at these throws. The stand-ins last as long as the page.
  Object.defineProperty(document, "cookie", { get: () => "", set() {} });
  for (const name of ["localStorage", "sessionStorage"]) {
    const storage = Object.create({
      getItem: (key) => (Object.hasOwn(storage, key) ? storage[key] : null),
      setItem: (key, value) => void (storage[key] = String(value)),
      removeItem: (key) => void delete storage[key],
      clear: () => Object.keys(storage).forEach((key) => delete storage[key]),
      key: (index) => Object.keys(storage)[index] ?? null,
      get length() {
        return Object.keys(storage).length;
      },
    });
    Object.defineProperty(window, name, { value: storage });
  }
  delete Navigator.prototype.serviceWorker;

  // A worker must come from the page's own origin, which in a sandbox only a blob does.
  window.Worker = class extends Worker {
    constructor(address, options) {
      const url = JSON.stringify(new URL(inside(address), document.baseURI));
      const source = options?.type === "module" ? `import ${url}` : `importScripts(${url})`;
      super(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), options);
    }
  };
})();
