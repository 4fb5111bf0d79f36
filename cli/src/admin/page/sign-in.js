import { ApiError, isSigningOut, news, ownName, signIn } from "./api.js";
import { field, form } from "./dialogs.js";
import { h } from "./dom.js";
import { notice } from "./parts.js";

/** @param {HTMLElement} into @param {() => void} done */
export function showSignIn(into, done) {
  const password = h("input", {
    name: "password",
    type: "password",
    required: true,
    autocomplete: "current-password",
  });
  const name = h("input", { name: "name", value: ownName(), maxlength: 64, autocomplete: "name" });
  const unfinished =
    isSigningOut() &&
    notice(
      "warn",
      "Your sign-out has not reached Callward yet",
      "This page keeps trying, and tries again whenever it is opened.",
    );
  if (unfinished) news.addEventListener("token-ended", () => isSigningOut() || unfinished.remove());
  const submit = async () => {
    try {
      await signIn(password.value, name.value);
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
    unfinished,
    form({ label: "Sign in", submit }, [
      field("Admin password", password, hint),
      field("Your name", name, "Optional. The audit log records it with what you approve."),
    ]),
  );
  document.title = "Sign in · Callward";
  into.replaceChildren(h("main", "sign-in", card));
  password.focus();
}
