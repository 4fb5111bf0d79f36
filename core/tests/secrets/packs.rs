use super::*;

#[test]
fn every_built_in_rule_agrees_with_its_samples() {
    let failures: Vec<_> =
        RulePack::built_in().unwrap().iter().flat_map(|pack| pack.test().unwrap()).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}
