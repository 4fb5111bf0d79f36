"""The coding agents: how each is set up and run, and how a model calls its tools."""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

from tasks.shell import CALLWARD

PACKAGES = Path(__file__).parent / "node_modules"
# Claude Code and Copilot CLI are proprietary, so they run only where this names a `node_modules`.
PROPRIETARY = Path(os.environ.get("CALLWARD_TEST_AGENTS", PACKAGES))
SYSTEM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), "")
KEY = "made-up-key"


class Client:
    """One client with a home and a project of its own, and a clean environment."""

    is_proprietary = False
    # Whether it refuses to write a file that its own tool has not read.
    reads_before_writing = False

    def __init__(self, folder, model, servers):
        """`servers` has the words of each MCP server's command, by its name."""
        self.home, self.project, self.model = folder / "home", folder / "project", model
        self.home.mkdir()
        self.project.mkdir(exist_ok=True)
        path = f"{Path(shutil.which('node')).parent}:/usr/bin:/bin"
        self.env = {"HOME": str(self.home), "PATH": path, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
        self.set_up({name: [str(word) for word in words] for name, words in servers.items()})

    def put(self, name, contents):
        file = self.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(contents if isinstance(contents, str) else json.dumps(contents, indent=2))

    def start(self, *command):
        # opencode takes its folder from PWD.
        env = self.env | {"PWD": str(self.project)}
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(command, cwd=self.project, env=env, timeout=170, **options)

    def callward(self, *words):
        return self.start(CALLWARD, *words)

    def play(self, script, prompt="Go on."):
        """Runs the client until the script has ended, and returns all that the model was sent."""
        self.model.follow(script)
        ran = self.start(self.program, *self.arguments(prompt))
        if self.model.failure:
            raise self.model.failure
        assert self.model.is_done, f"after {self.model.calls} calls:\n{ran.stdout}\n{ran.stderr}"
        return "\n".join(self.model.requests)

    def fetch(self, url):
        return self.shell(f"node -e 'fetch(\"{url}\").then((r) => r.text()).then(console.log)'")


def commands(servers, **more):
    return {name: {"command": it[0], "args": it[1:], **more} for name, it in servers.items()}


class Gemini(Client):
    program = PACKAGES / ".bin/gemini"

    def set_up(self, servers):
        self.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}
        self.env |= {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "model": {"disableLoopDetection": True},
            "mcpServers": commands(servers),
        }
        self.put(".gemini/settings.json", settings)

    def arguments(self, prompt):
        return ["--model", "gemini-2.5-flash", "--yolo", "--prompt", prompt]

    def mcp(self, server, tool, **arguments):
        return f"mcp_{server}_{tool}", arguments

    def read(self, path):
        return "read_file", {"file_path": str(path)}

    def write(self, path, content):
        return "write_file", {"file_path": str(path), "content": content}

    def edit(self, path, old, new):
        change = {"old_string": old, "new_string": new, "instruction": "Change it."}
        return "replace", {"file_path": str(path), **change}

    def shell(self, command):
        return "run_shell_command", {"command": command}


class Codex(Client):
    program = PACKAGES / ".bin/codex"

    def set_up(self, servers):
        self.env |= {"MODEL_KEY": KEY}
        lines = [
            'model = "gpt-5.5"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false',
            "[analytics]\nenabled = false\n[feedback]\nenabled = false",
            "[features]\nplugins = false\napps = false",
            '[model_providers.scripted]\nname = "scripted"\nwire_api = "responses"',
            f'env_key = "MODEL_KEY"\nbase_url = "{self.model.url}/v1"',
        ]
        for name, (command, *arguments) in servers.items():
            lines += [f"[mcp_servers.{name}]", f"command = {json.dumps(command)}"]
            lines += [f"args = {json.dumps(arguments)}", "required = true"]
            lines += ['default_tools_approval_mode = "approve"']
        self.put(".codex/config.toml", "\n".join(lines) + "\n")

    def arguments(self, prompt):
        # A person would trust the hooks in `/hooks`. The namespace stands in for Codex's sandbox.
        options = ["--dangerously-bypass-hook-trust", "--sandbox", "danger-full-access"]
        return ["exec", "--skip-git-repo-check", *options, prompt]

    def mcp(self, server, tool, **arguments):
        return f"mcp__{server}.{tool}", arguments

    def read(self, path):
        return self.shell(f"cat {path}")

    def write(self, path, content):
        lines = "".join(f"+{line}\n" for line in content.splitlines())
        return "apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n"

    def edit(self, path, old, new):
        lines = [f"-{line}\n" for line in old.splitlines()]
        lines += [f"+{line}\n" for line in new.splitlines()]
        hunk = f"*** Update File: {path}\n@@\n{''.join(lines)}"
        return "apply_patch", f"*** Begin Patch\n{hunk}*** End Patch\n"

    def shell(self, command):
        return "exec_command", {"cmd": command, "login": False}


class Opencode(Client):
    program = PACKAGES / f"opencode-{SYSTEM}/bin/opencode"

    def set_up(self, servers):
        for part in "AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE":
            self.env[f"OPENCODE_DISABLE_{part}"] = "1"
        # It installs its plugins' types at start, and would wait for a registry that is not there.
        self.env |= {"npm_config_offline": "true"}
        options = {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
        config = {
            "$schema": "https://opencode.ai/config.json",
            "provider": {"scripted": provider},
            "permission": "allow",
            "snapshot": False,
            "mcp": {name: {"type": "local", "command": it} for name, it in servers.items()},
        }
        self.put(".config/opencode/opencode.json", config)

    def arguments(self, prompt):
        return ["run", "--model", "scripted/m", prompt]

    def mcp(self, server, tool, **arguments):
        return f"{server}_{tool}", arguments

    def read(self, path):
        return "read", {"filePath": str(path)}

    def write(self, path, content):
        return "write", {"filePath": str(path), "content": content}

    def edit(self, path, old, new):
        return "edit", {"filePath": str(path), "oldString": old, "newString": new}

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}

    def fetch(self, url):
        return "webfetch", {"url": url, "format": "text"}


class ClaudeCode(Client):
    program = PROPRIETARY / f"@anthropic-ai/claude-code-{SYSTEM}/claude"
    is_proprietary = reads_before_writing = True

    def set_up(self, servers):
        self.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.model.url}
        for part in "NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL":
            self.env[f"CLAUDE_CODE_DISABLE_{part}"] = "1"
        allowed = ["Bash", "Read", "Write", "Edit", *(f"mcp__{name}" for name in servers)]
        self.put(".claude.json", {"mcpServers": commands(servers)})
        self.put(".claude/settings.json", {"permissions": {"allow": allowed}})

    def arguments(self, prompt):
        return ["--permission-mode", "acceptEdits", "--print", prompt]

    def mcp(self, server, tool, **arguments):
        return f"mcp__{server}__{tool}", arguments

    def read(self, path):
        return "Read", {"file_path": str(path)}

    def write(self, path, content):
        return "Write", {"file_path": str(path), "content": content}

    def edit(self, path, old, new):
        return "Edit", {"file_path": str(path), "old_string": old, "new_string": new}

    def shell(self, command):
        return "Bash", {"command": command}


class Copilot(Client):
    program = PROPRIETARY / f"@github/copilot-{SYSTEM}/copilot"
    is_proprietary = True

    def set_up(self, servers):
        self.env |= {"COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1", "COPILOT_MODEL": "m"}
        self.env |= {"COPILOT_OFFLINE": "true"}
        listed = commands(servers, type="local", tools=["*"])
        self.put(".copilot/mcp-config.json", {"mcpServers": listed})

    def arguments(self, prompt):
        return ["--allow-all", "--prompt", prompt]

    def mcp(self, server, tool, **arguments):
        return f"{server}-{tool}", arguments

    def read(self, path):
        return "view", {"path": str(path)}

    def write(self, path, content):
        return "create", {"path": str(path), "file_text": content}

    def edit(self, path, old, new):
        return "edit", {"path": str(path), "old_str": old, "new_str": new}

    def shell(self, command):
        return "bash", {"command": command, "description": "Run it"}


CLIENTS = [Gemini, Codex, Opencode, ClaudeCode, Copilot]
