use super::*;

#[test]
fn cards_need_an_issuer_a_length_and_a_check_digit() {
    check(
        &scanner(),
        &[
            "«4111111111111111», «5555-5555-5555-4444» and «3782 822463 10005».",
            "«4111 1111 1111 1111» 12/28",
            "ann,«6011111111111117»,2028",
            "Maestro card «630427373398»",
            "4111 1111 1111 1112, 9111111111111110, 630427373398",
            "0.4111111111111111, run-4111111111111111, 1234 4111 1111 1111 1111",
            r#"{"id": "4111111111111111", "size": 4111111111111111}"#,
        ],
    );
    assert_eq!(findings(&scanner(), "4111111111111111", None)[0].kind, callward_scan::Kind::Pii);
    assert_eq!(findings(&scanner(), "4111111111111111", Some("sheetId")), []);
    assert_eq!(findings(&scanner(), "630427373398", Some("cardNumber")).len(), 1);
}

#[test]
fn other_personal_data_is_found_only_on_request() {
    let cases = [
        "Write to «ann.lee+work@mail.example.org». git@example.org:a/b logo@2x.png",
        "«+44 20 7946 0958», «(202) 555-0143» or Phone: «555 0143». 2026-03-14, 1 234 567",
        "«GB82 WEST 1234 5698 7654 32» and «DE89370400440532013000», not DE89370400440532013001",
        "«078-05-1120», SSN «078051120», not 000-12-3456",
        "«203.0.113.9»:443, not 127.0.0.1, 1.2.3.4.5 or 300.1.1.1",
        "[«2001:db8::8a2e:370:7334»]:443, not ::1, 12:30:45 or std::vec::Vec",
    ];
    let all = ["email", "phone", "iban", "us-ssn", "ipv4", "ipv6"];
    check(&configured(json!({"enableOptIn": all})).unwrap(), &cases);
    for case in cases {
        check(&scanner(), &[&case.replace(['«', '»'], "")]);
    }
}
