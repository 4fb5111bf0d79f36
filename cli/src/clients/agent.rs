//! The clients that have hooks, and what a hook can do in each.

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Agent {
    ClaudeCode,
    /// A plugin inside Claude Code, for what its settings hooks cannot do.
    ClaudeCodeMod,
    Codex,
    Gemini,
    /// One file serves Copilot CLI and VS Code, and the payload tells them apart.
    Copilot,
    #[value(skip)]
    VsCode,
    Cursor,
    Windsurf,
    Opencode,
}

impl Agent {
    /// What `callward hook --client` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::ClaudeCodeMod => "claude-code-mod",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot | Self::VsCode => "copilot",
            Self::Cursor => "cursor",
            Self::Windsurf => "windsurf",
            Self::Opencode => "opencode",
        }
    }

    /// The id that its wrapped servers have, with which it shares what flow rules have seen.
    /// Copilot CLI and VS Code read the same servers' file, so they have one id.
    pub fn client(self) -> &'static str {
        match self {
            Self::Copilot | Self::VsCode => "vscode",
            Self::ClaudeCodeMod => Self::ClaudeCode.name(),
            _ => self.name(),
        }
    }

    pub fn can_replace_results(self) -> bool {
        !matches!(self, Self::VsCode | Self::Cursor | Self::Windsurf)
    }

    pub fn can_change_arguments(self) -> bool {
        self != Self::Windsurf
    }

    /// Whether the model's history gets the arguments as a hook has changed them.
    pub fn shows_changed_arguments(self) -> bool {
        self == Self::Copilot
    }

    /// Whether its "ask" reaches a person or else stops the call, in every mode.
    pub fn can_ask(self) -> bool {
        self == Self::ClaudeCode
    }
}
