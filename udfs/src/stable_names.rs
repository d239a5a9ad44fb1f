//! `stable_name()`: the name that a function or an object keeps across runs and builds.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewArray};
use datafusion::common::Result;
use regex::{Regex, RegexSet};
use rustc_hash::FxHashMap;

use crate::scalar::{Declaration, Scalar, TEXT, list_of};

/// Patterns and their replacements, in the order that they are applied.
const RULES: [(&str, &str); 17] = [
    // Objects: JIT code, the version of a library, the hash of a Cargo target, and a library that a runtime unpacks.
    (r"^(\[JIT\] tid \d+|jitted-\d+-\d+\.so|perf-\d+\.map|jit-\d+\.dump)", "[JIT]"),
    (r"^(\S+\.so)(\.\d+)+($|\+0x)", "$1$3"),
    (r"^([\w-]+)-[0-9a-f]{16}(\.so)?($|\+0x)", "$1$2$3"),
    (r"-?\d{9,}(\.so|\.tmp)($|\+0x)", "$1$2"),
    // The clones of GCC and LLVM, before and after demangling.
    (r"( \[clone \.[^\]]*\]| \(\.[a-z_][\w.]*\))+$", ""),
    (
        r"(\.(lto_priv|constprop|isra|part|cold|llvm|__uniq|clone|specialized|localalias)\.[0-9A-F]+)+(\.cold|\.localalias)?$",
        "",
    ),
    // Go may have a function named `cold`, but its names have a dot before that one.
    (r"^([^.]+)(\.(lto_priv|constprop|isra|part|llvm)\.\d+)*\.(cold|localalias|constprop|isra)$", "$1"),
    // Rust's hashes, in both manglings.
    (r"::h[0-9a-f]{16}$", ""),
    (r"(\w)\[[0-9a-f]{12,16}\]::", "$1::"),
    // The tiers of V8, of its WebAssembly, of SpiderMonkey and of .NET.
    (r"^(JS|LazyCompile|Function|InterpretedFunction|Eval|Script):[*~^+]?'?", "JS:"),
    (r"^(JS:.*)-(liftoff|turbofan)$|^(Baseline|Ion|Interpreter): ", "$1"),
    (r"\[(Optimized\w*|QuickJitted|MinOptJitted|PreJIT|Instrumented\w*|Tier-?\d\w*)\]$", ""),
    // The JVM's hidden classes, and the accessors and proxies that it and its libraries generate.
    (r"(\$\$Lambda)(\$\d+)?([/.]0x[0-9a-f]+|/\d+)?|(\w)[/.]0x[0-9a-f]{8,16}\b", "$1$4"),
    (r"(Generated\w+Accessor|\$Proxy|jdk\.proxy)\d+", "$1"),
    (r"(\$\$\w*CGLIB\$\$|\$(?:ByteBuddy|HibernateProxy|MockitoMock)\$)\w+", "$1"),
    // Julia's counters, and the tags of BPF programs.
    (r"^((?:julia|japi\d|jfptr)_.+)_\d+$", "$1"),
    (r"^(bpf_prog)_[0-9a-f]{16}(_.)|^(bpf_trampoline)_\d+$", "$1$2$3"),
];

static PATTERNS: LazyLock<(RegexSet, [Regex; RULES.len()])> = LazyLock::new(|| {
    let patterns = RULES.map(|(pattern, _)| pattern);
    (RegexSet::new(patterns).expect("valid patterns"), patterns.map(|it| Regex::new(it).expect("a valid pattern")))
});

pub(crate) fn functions() -> Vec<Scalar> {
    let one = Declaration::new(
        "stable_name(name)",
        &[TEXT],
        TEXT,
        "The name of a function or an object without what differs between runs and builds: the pid of JIT code, clone suffixes, hashes, JIT tiers, and the addresses and counters in generated names.",
        "SELECT stable_name(symbol), count(*) FROM samples GROUP BY 1",
    );
    let each = Declaration::new(
        "_stable_frames(stack, renamed)",
        &[list_of(TEXT), list_of(TEXT)],
        list_of(TEXT),
        "stable_name() of each frame. renamed, which is the same in every row, has the old and the new name of each renamed object.",
        "SELECT _stable_frames(stack, NULL) FROM stacks",
    );
    vec![
        Scalar { declaration: one, run: |arguments| Ok(of_names(&arguments[0], &[])) },
        Scalar { declaration: each, run: of_stacks },
    ]
}

fn of_names(names: &ArrayRef, renamed: &[&str]) -> ArrayRef {
    let mut known = FxHashMap::default();
    let stable = names
        .as_string_view()
        .iter()
        .map(|name| name.map(|name| known.entry(name).or_insert_with(|| rename(stable_name(name), renamed)).clone()));
    Arc::new(StringViewArray::from_iter(stable))
}

fn of_stacks(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let stacks = arguments[0].as_list::<i32>();
    let renamed = arguments[1].as_list::<i32>().iter().next().flatten();
    let renamed = Vec::from_iter(renamed.iter().flat_map(|names| names.as_string_view()).flatten());
    let (field, offsets, names, _) = stacks.clone().into_parts();
    Ok(Arc::new(ListArray::try_new(field, offsets, of_names(&names, &renamed), stacks.nulls().cloned())?))
}

/// An object gives its name to its unnamed code, as in `app+0x1f0`, and its first 15 bytes to its threads.
fn rename<'a>(name: Cow<'a, str>, renamed: &[&str]) -> Cow<'a, str> {
    fn as_comm(name: &str) -> &str {
        &name[..name.floor_char_boundary(15)]
    }
    for [old, new] in renamed.as_chunks().0 {
        if name == as_comm(old) {
            return as_comm(new).to_owned().into();
        }
        if let Some(offset) = name.strip_prefix(old).filter(|rest| rest.starts_with("+0x")) {
            return format!("{new}{offset}").into();
        }
    }
    name
}

pub(crate) fn stable_name(name: &str) -> Cow<'_, str> {
    // A flame graph's frames end in a mark of their kind.
    let (plain, mark) = name.split_at(name.strip_suffix("_[k]").or(name.strip_suffix("_[i]")).unwrap_or(name).len());
    if !PATTERNS.0.is_match(plain) {
        return name.into();
    }
    let apply = |name: String, (pattern, (_, replacement)): (&Regex, (&str, &str))| {
        pattern.replace_all(&name, replacement).into_owned()
    };
    (PATTERNS.1.iter().zip(RULES).fold(plain.into(), apply) + mark).into()
}

#[cfg(test)]
mod tests {
    use super::stable_name;

    #[test]
    fn what_differs_between_runs_and_builds_is_left_out() {
        for (name, stable) in [
            ("[JIT] tid 4242", "[JIT]"),
            ("jitted-4242-17.so", "[JIT]"),
            ("libz.so.1.2.13+0x3f10", "libz.so+0x3f10"),
            ("it-0f583d4e7e02aaed", "it"),
            ("librocksdbjni8843122990871.so", "librocksdbjni.so"),
            ("scan.lto_priv.0", "scan"),
            ("emit.constprop.0.isra.0.cold", "emit"),
            ("emit.cold.3", "emit"),
            ("tcp_ack.cold_[k]", "tcp_ack_[k]"),
            ("fold(long) [clone .llvm.77123]", "fold(long)"),
            ("sort(long) (.constprop.1)", "sort(long)"),
            ("core::fmt::write::h0123456789abcdef.llvm.99", "core::fmt::write"),
            ("<alloc[1a2b3c4d5e6f7a8b]::Vec<u8>>::push", "<alloc::Vec<u8>>::push"),
            ("JS:*parse /app/x.js:3:15", "JS:parse /app/x.js:3:15"),
            ("LazyCompile:~parse /app/x.js:3:15", "JS:parse /app/x.js:3:15"),
            ("JS:sum-12-turbofan", "JS:sum-12"),
            ("void [app] P::Main(string[])[OptimizedTier1]", "void [app] P::Main(string[])"),
            ("void Job$$Lambda$14/0x0000000800c03000.run()", "void Job$$Lambda.run()"),
            (
                "java.lang.invoke.LambdaForm$MH/0x00007f3a6c001400.invoke(int)",
                "java.lang.invoke.LambdaForm$MH.invoke(int)",
            ),
            ("jdk.proxy2.$Proxy31.get()", "jdk.proxy.$Proxy.get()"),
            ("Shop$$EnhancerBySpringCGLIB$$9f3a11c2.buy()", "Shop$$EnhancerBySpringCGLIB$$.buy()"),
            ("julia_solve_1844", "julia_solve"),
            ("bpf_prog_6deef7357e7b4530_sd_fw_egress", "bpf_prog_sd_fw_egress"),
        ] {
            assert_eq!(stable_name(name), stable);
        }
    }

    #[test]
    fn functions_that_really_differ_stay_apart() {
        for name in [
            "sha256_block2",
            "main.run.func1",
            "main.(*cache).cold",
            "solve._omp_fn.1",
            "void Job.lambda$main$0()",
            "Job$1.run()",
            "std::array<int, 3>::fill(int const&)",
            "JS: /app/x.js:9:2",
            "memcpy_avx_unaligned",
            "liblua5.4.so",
        ] {
            assert_eq!(stable_name(name), name);
        }
    }
}
