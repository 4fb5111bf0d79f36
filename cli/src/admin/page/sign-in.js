import { ApiError, signIn } from "./api.js";
import { field, form } from "./dialogs.js";
import { h } from "./dom.js";

/** @param {HTMLElement} into @param {() => void} done */
export function showSignIn(into, done) {
  const password = h("input", {
    name: "password",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const submit = async () => {
    try {
      await signIn(password.value);
    } catch (error) {
      password.select();
      throw error instanceof ApiError && error.status === 401
        ? new Error("That is not the admin password.")
        : error;
    }
    done();
  };
  const hint = "If none was set, it is in a file that the gateway's log names.";
  const card = h(
    "div",
    "card",
    h("img", { src: "icon.svg", alt: "", width: 44, height: 44 }),
    h("h1", {}, "Sign in to Callward"),
    form({ label: "Sign in", submit }, field("Admin password", password, hint)),
  );
  document.title = "Sign in · Callward";
  into.replaceChildren(h("main", "sign-in", card));
  password.focus();
}
