//! The JVM's names, as Java source spells them.

/// `java/util/Map` is `java.util.Map`, and `[B` is `byte[]`. What makes a generated class's name differ between runs is cut.
pub(super) fn class_name(internal: &str) -> String {
    if internal.starts_with('[') {
        return next_type(&mut { internal }).unwrap_or_else(|| internal.into());
    }
    let name = internal.replace('/', ".");
    let numbered = ["$$Lambda", "$Proxy", "GeneratedMethodAccessor", "GeneratedConstructorAccessor"];
    let end_of = |stem: &&str| name.find(stem).map(|at| at + stem.len());
    let is_generated =
        |end: &usize| name[*end..].starts_with(|next: char| next.is_ascii_digit() || "$+.".contains(next));
    let end = numbered.iter().filter_map(end_of).find(is_generated).or(name.find("+0x")).or(name.find(".0x"));
    name[..end.unwrap_or(name.len())].into()
}

/// `(Ljava/lang/String;I)V` is `(String, int)`. `None` if it is no descriptor of a method.
pub(super) fn parameters(descriptor: &str) -> Option<String> {
    let (mut rest, _) = descriptor.strip_prefix('(')?.split_once(')')?;
    let types = std::iter::from_fn(|| next_type(&mut rest));
    let simple = Vec::from_iter(types.map(|name| name.rsplit('.').next().unwrap_or_default().to_owned()));
    Some(format!("({})", simple.join(", ")))
}

fn next_type(rest: &mut &str) -> Option<String> {
    let element = rest.trim_start_matches('[');
    let brackets = "[]".repeat(rest.len() - element.len());
    let (name, after) = match element.strip_prefix('L') {
        Some(class) => {
            class.split_once(';').map(|(class, after)| (class_name(class.trim_start_matches('[')), after))?
        }
        None => {
            let names = ["byte", "char", "double", "float", "int", "long", "short", "boolean"];
            (names["BCDFIJSZ".find(element.chars().next()?)?].into(), &element[1..])
        }
    };
    *rest = after;
    Some(name + &brackets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_the_source_and_the_same_in_each_run() {
        let cases = [
            ("java/util/Map$Entry", "java.util.Map$Entry"),
            ("[[Ljava/lang/String;", "java.lang.String[][]"),
            ("[B", "byte[]"),
            ("Shop$$Lambda$14+0x0000000800c01234.1234567", "Shop$$Lambda"),
            ("Shop$$Lambda/0x00007f0001", "Shop$$Lambda"),
            ("jdk/proxy2/$Proxy17", "jdk.proxy2.$Proxy"),
            ("Outer$ProxyFactory", "Outer$ProxyFactory"),
        ];
        for (internal, expected) in cases {
            assert_eq!(class_name(internal), expected);
        }
        assert_eq!(parameters("(Ljava/lang/String;[IJ)V").unwrap(), "(String, int[], long)");
    }
}
