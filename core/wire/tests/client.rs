//! What a client of ours does alike everywhere: the handshake, paging, and routing by id.

#![allow(clippy::unwrap_used, clippy::panic)]

use callward_wire::{
    AfterPage, ClientHello, Era, Handshake, HandshakeStep, List, ListReader, Message, Outline,
    Provenance,
};

fn answer(member: &str) -> Message<'static> {
    Message::made(format!(r#"{{"jsonrpc":"2.0","id":1,{member}}}"#)).unwrap()
}

fn no_such_method() -> Message<'static> {
    answer(r#""error":{"code":-32601,"message":"no"}"#)
}

fn discovered() -> Message<'static> {
    answer(r#""result":{"supportedVersions":["2026-07-28"],"capabilities":{"prompts":{}}}"#)
}

fn begun(eras: &[Era]) -> Handshake {
    let mut handshake = Handshake::default();
    for era in eras {
        handshake.begin(*era, &ClientHello::own("{}".into()));
    }
    handshake
}

#[test]
fn a_handshake_tries_the_other_era_once() {
    let mut handshake = begun(&[Era::Legacy]);
    let step = handshake.answered(Era::Legacy, &no_such_method());
    assert!(matches!(step, HandshakeStep::Try(Era::Modern)));
    handshake.begin(Era::Modern, &ClientHello::own("{}".into()));
    let of_another_revision = answer(r#""result":{"supportedVersions":["2031-01-01"]}"#);
    let step = handshake.answered(Era::Modern, &of_another_revision);
    assert!(matches!(step, HandshakeStep::Rejected));
}

#[test]
fn with_both_eras_under_way_an_accepted_initialize_wins() {
    for (initialized, era) in
        [(answer(r#""result":{}"#), Era::Legacy), (no_such_method(), Era::Modern)]
    {
        let mut handshake = begun(&[Era::Modern, Era::Legacy]);
        assert!(matches!(handshake.answered(Era::Modern, &discovered()), HandshakeStep::Wait));
        let HandshakeStep::Accepted(server) = handshake.answered(Era::Legacy, &initialized) else {
            panic!("it was not accepted");
        };
        assert_eq!(server.era(), era);
        assert_eq!(server.acknowledgement().is_some(), era == Era::Legacy);
        assert_eq!(List::Prompts.is_offered_by(&server), era == Era::Modern);
    }
}

#[test]
fn a_missing_method_is_an_empty_list_only_on_the_first_page() {
    assert!(matches!(ListReader::new(List::Tools).read(&no_such_method()).1, AfterPage::Done));
    let mut reader = ListReader::new(List::Tools);
    let page = answer(r#""result":{"tools":[{},{}],"nextCursor":"\ud83d"}"#);
    let (entries, AfterPage::Request(params)) = reader.read(&page) else { panic!("no next page") };
    assert_eq!((entries.count(), &*params.finish()), (2, r#"{"cursor":"\ud83d"}"#));
    assert!(matches!(reader.read(&no_such_method()).1, AfterPage::Failed));
}

#[test]
fn a_renumbered_request_is_what_parsing_its_text_gives() {
    let values = |message: &Message| -> Vec<_> {
        let all = message.root().descendants();
        all.map(|it| (it.kind(), it.span(), it.as_str().map(str::to_owned))).collect()
    };
    let huge = format!("[{}0]", "0,".repeat(200_000));
    for id in ["7", r#""a\nb""#, r#""a rather long id""#] {
        for data in [r#"{"a\tb":["c\"d",1]}"#, &huge] {
            let params =
                |id| format!(r#""params":{{"_meta":{{"progressToken":{id}}},"x":{data}}}"#);
            let forms = |id| {
                [
                    format!(r#"{{"id":{id},"jsonrpc":"2.0","method":"m",{}}}"#, params(id)),
                    format!(r#"{{"jsonrpc":"2.0","method":"m",{},"id":{id}}}"#, params(id)),
                ]
            };
            for (text, wanted) in forms(id).into_iter().zip(forms("1234")) {
                let mut request = Message::parse(text.as_bytes()).unwrap();
                request.renumber(1234);
                assert!(request.root().raw() == wanted);
                assert!(values(&request) == values(&Message::made(wanted).unwrap()));
                assert_eq!(request.provenance(), Provenance::Kept);
            }
        }
    }
}

#[test]
fn an_outline_for_routing_finds_every_id() {
    let result = format!(r#""result":"{}""#, "x".repeat(1000));
    for (text, ids) in [
        (format!(r#"{{"id":1,{result}}}"#), 1),
        (format!(r#"{{{result},"\u0069d":1}}"#), 1),
        (format!(r#"[{{"id":1,{result}}},{{"id":2,{result}}}]"#), 2),
    ] {
        let outline = Outline::for_routing(text.as_bytes());
        let answers = outline.envelopes().iter().filter(|it| it.has_answer && it.has_id());
        assert_eq!(answers.count(), ids, "{text}");
    }
}
