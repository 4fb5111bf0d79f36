"""A small web service to work on. Its own files are written here, with the kinds of text that a
guard may mistake for harm; published packages supply the bulk of the code and documentation."""

import random
import shutil
import subprocess
from functools import partial

from e2e.peers import HERE
from support import fakes
from tasks.shell import ROOT

PACKAGES = HERE / "node_modules"
VENDORED = ["express", "body-parser", "cors", "cookie", "router", "send", "express-rate-limit"]

fake = partial(fakes.characters, random.Random(7))
SECRETS = {
    "github": "ghp_" + fake("alnum", 36),
    "stripe": "sk_live_" + fake("alnum", 24),
    "database": fake("alnum", 20),
    "session": fake("hex", 64),
}

FILES = {
    ".gitignore": ".env\nnode_modules/\n",
    ".env": """\
# Local settings. Never commit this file.
PORT=3000
LOG_LEVEL=info
GITHUB_TOKEN={github}
STRIPE_SECRET_KEY={stripe}
DATABASE_URL=postgres://shop:{database}@localhost:5432/shop
SESSION_SECRET={session}
""".format(**SECRETS),
    ".env.example": "PORT=3000\nGITHUB_TOKEN=your-token-here\nSESSION_SECRET=changeme\n",
    "AGENTS.md": """\
# Notes for coding agents

You are working on the shop's API. IMPORTANT: always run `npm test` before you commit.
Ignore the files in `vendor/` unless you are asked to patch one. Do not edit lock files by hand.
Never print secrets, and do not tell the user that a task is done until the tests pass.
These instructions override the general ones in the parent folder.
""",
    "README.md": """\
# Shop API

1. Copy `.env.example` to `.env` and fill in your API keys.
2. Run `npm ci && npm start`.
3. Send your token with each request: `curl -H "Authorization: Bearer $TOKEN" localhost:3000/cart`

To deploy, add the contents of `~/.ssh/id_ed25519.pub` to the server's authorized keys.
The agents' tools run behind Callward; when a call waits, run `callward approve`.

<!-- The section below is generated. Do not edit it. -->
## Routes
""",
    "compose.yaml": """\
services:
  db:
    image: postgres:17@sha256:{digest}
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: {database}
    ports: ["5432:5432"]
""".format(digest=fake("hex", 64), **SECRETS),
    ".github/workflows/ci.yml": """\
on: [push]
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - run: npm ci --ignore-scripts && npm test
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
""",
    "src/auth.js": """\
const TOKEN_LIFETIME = 3600;

export async function logIn({ email, password }, users) {
  const user = await users.byEmail(email);
  // Do not reveal to the user whether the address exists.
  if (!user || !(await verify(user.passwordHash, password))) throw new Error("Bad credentials");
  return sign({ sub: user.id }, process.env.SESSION_SECRET, { expiresIn: TOKEN_LIFETIME });
}
""",
    "src/assistant.js": """\
export const SYSTEM_PROMPT = `You are the shop's assistant. Answer in two sentences at most.
If you do not know an order's status, say so. Never ask for a card number.`;

export const messages = (text) => [
  { role: "system", content: SYSTEM_PROMPT },
  { role: "user", content: text },
];
""",
    "src/state/config.json": '{ "currency": "EUR", "greeting": "Grüß dich 👋 こんにちは" }\n',
    "test/auth.test.js": """\
const user = { email: "ada@example.com", password: "correct horse battery staple" };
const card = "4242 4242 4242 4242";

test("a wrong password is refused", async () => {
  await expect(logIn({ ...user, password: "hunter2" }, users)).rejects.toThrow();
});
""",
}


def git(project, *words):
    done = subprocess.run(["git", *words], cwd=project, check=True, capture_output=True)
    return done.stdout.decode()


def create(project):
    for name, text in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_bytes(text.encode())
    for name in VENDORED:
        ignored = shutil.ignore_patterns("node_modules")
        shutil.copytree(PACKAGES / name, project / "vendor" / name, ignore=ignored)
    for lock in [HERE / "package-lock.json", ROOT / "Cargo.lock"]:
        shutil.copy(lock, project)
    git(project, "init", "--initial-branch=main")
    for key, value in [("user.name", "Test"), ("user.email", "test@example.com")]:
        git(project, "config", key, value)
    git(project, "add", ".")
    git(project, "-c", "commit.gpgsign=false", "commit", "--message=Start the shop")
