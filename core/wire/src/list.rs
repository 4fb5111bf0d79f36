//! The lists that a server has, and how to read one page by page.

use crate::json::{Object, Value};
use crate::paging::{NextPage, Pages};
use crate::{Message, MessageKind, ServerHello, method};

/// A kind of list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
    Tasks,
}

impl List {
    pub const ALL: [Self; 5] =
        [Self::Tools, Self::Prompts, Self::Resources, Self::Templates, Self::Tasks];
    /// The two that name URIs.
    pub const OF_URIS: &[Self] = &[Self::Resources, Self::Templates];

    /// The request for it.
    pub fn method(self) -> &'static str {
        match self {
            Self::Tools => method::TOOLS_LIST,
            Self::Prompts => method::PROMPTS_LIST,
            Self::Resources => method::RESOURCES_LIST,
            Self::Templates => method::RESOURCE_TEMPLATES_LIST,
            Self::Tasks => method::TASKS_LIST,
        }
    }

    /// The member of the result that holds its entries.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
            Self::Tasks => "tasks",
        }
    }

    /// The member of an entry that names it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tools | Self::Prompts => "name",
            Self::Resources => "uri",
            Self::Templates => "uriTemplate",
            Self::Tasks => "taskId",
        }
    }

    /// The path of the capability that declares it.
    pub fn capability(self) -> &'static [&'static str] {
        match self {
            Self::Tools => &["tools"],
            Self::Prompts => &["prompts"],
            Self::Resources | Self::Templates => &["resources"],
            Self::Tasks => &["tasks", "list"],
        }
    }

    /// Whether to ask `server` for it. Some servers have tools without saying so.
    pub fn is_offered_by(self, server: &ServerHello) -> bool {
        self == Self::Tools || server.capability(self.capability()).is_some()
    }

    /// The list that a request asks for.
    pub fn of_method(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|list| list.method() == method)
    }

    /// The lists that a notification says have changed.
    pub fn changed_by(notification: &str) -> &'static [Self] {
        match notification {
            method::TOOLS_CHANGED => &[Self::Tools],
            method::PROMPTS_CHANGED => &[Self::Prompts],
            method::RESOURCES_CHANGED => Self::OF_URIS,
            _ => &[],
        }
    }
}

/// Follows the pages of one list. Its user sends the requests, the first without a cursor.
pub struct ListReader {
    list: List,
    pages: Pages,
    has_read_any: bool,
}

/// What to do after a page.
pub enum AfterPage {
    /// Ask for the next page, with these `params`.
    Request(Object),
    Done,
    /// The list has more than [`ListReader::MOST_PAGES`] pages.
    TooLong,
    /// The server answered with an error.
    Failed,
}

impl ListReader {
    pub const MOST_PAGES: usize = Pages::MOST;

    pub fn new(list: List) -> Self {
        Self { list, pages: Pages::default(), has_read_any: false }
    }

    /// Forgets the pages so far, because the first is asked for again.
    pub fn restart(&mut self) {
        *self = Self::new(self.list);
    }

    /// The entries in the answer to the last request, and what to do next. A server that lacks the
    /// method has an empty list.
    pub fn read<'m>(
        &mut self,
        answer: &'m Message,
    ) -> (impl Iterator<Item = Value<'m>> + use<'m>, AfterPage) {
        let is_first = !std::mem::replace(&mut self.has_read_any, true);
        let result = answer.body().filter(|_| answer.kind() == MessageKind::Result);
        let cursor = result.and_then(|result| result.get("nextCursor"));
        let after = if result.is_some() {
            match self.pages.turn(cursor.and_then(Value::as_str)) {
                NextPage::Wanted => {
                    AfterPage::Request(Object::new().maybe_raw("cursor", cursor.map(Value::raw)))
                }
                NextPage::None => AfterPage::Done,
                NextPage::TooMany => AfterPage::TooLong,
            }
        } else if is_first && answer.is_method_not_found() {
            AfterPage::Done
        } else {
            AfterPage::Failed
        };
        let entries = result.and_then(|result| result.get(self.list.member()));
        (entries.into_iter().flat_map(Value::elements), after)
    }
}
