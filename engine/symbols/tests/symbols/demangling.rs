//! C++ and Rust names.

use perfql_symbols::{demangle_name, demangle_signature};

use crate::support::*;

#[test]
fn names_drop_what_signatures_keep() {
    for (mangled, name, signature) in [
        ("_ZN2ns1gIiEET_S1_", "ns::g<int>", "int ns::g<int>(int)"),
        ("_ZNK1A3getEv", "A::get", "A::get() const"),
        ("_Z1fi.cold", "f", "f(int) [clone .cold]"),
        ("_Z1fi.isra.0", "f", "f(int) [clone .isra.0]"),
        ("_ZdlPv@plt", "operator delete@plt", "operator delete(void*)@plt"),
        ("_ZN3foo3barE", "foo::bar", "foo::bar"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.12", "core::fmt::write", "core::fmt::write"),
        ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example", "mycrate::example"),
        ("_ZN1AILm2EJEE1fEv", "A<2ul>::f", "A<2ul>::f()"),
        ("_ZNSirsERi", "std::istream::operator>>", "std::istream::operator>>(int&)"),
        (
            "_ZZN1A1fEiENKUlvE_clEv",
            "A::f(int)::{lambda()#1}::operator()",
            "A::f(int)::{lambda()#1}::operator()() const",
        ),
        ("a", "a", "a"),
        ("_Znot_a_name", "_Znot_a_name", "_Znot_a_name"),
    ] {
        assert_eq!((&*demangle_name(mangled), &*demangle_signature(mangled)), (name, signature));
    }
}

#[test]
fn explosive_and_deep_names_stay_mangled() {
    let doubling: String = ('0'..='9').chain('A'..='Z').map(|index| format!("S_IS{index}_S{index}_E")).collect();
    for mangled in [format!("_Z1f1AIiE{doubling}"), format!("_Z1f{}i", "P".repeat(100_000))] {
        assert_eq!(demangle_signature(&mangled), mangled);
    }
}

#[test]
#[ignore = "needs g++"]
fn cpp_signatures_equal_cppfilt() {
    let scratch = Scratch::new();
    scratch.run("g++ -O2 containers.cpp -o app; nm --defined-only app | grep ' [TtW] ' | grep -o '_Z.*' > names");
    let (names, expected) = (scratch.run("cat names"), scratch.run("c++filt -i < names"));
    assert!(names.lines().count() > 5);
    for (mangled, expected) in names.lines().zip(expected.lines()) {
        assert_eq!(demangle_signature(mangled), expected);
    }
}

#[test]
fn both_rust_manglings_lose_their_hashes() {
    let scratch = Scratch::new();
    for flags in ["", "-C symbol-mangling-version=v0"] {
        scratch.run(&format!("rustc words.rs -C prefer-dynamic -o app {flags}"));
        let function =
            scratch.functions("app").into_iter().find(|function| function.name.contains("count_words")).unwrap();
        assert_eq!(name_at(&scratch.object("app"), function.offset), Some("words::count_words"));
    }
}
