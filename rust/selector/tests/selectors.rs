use std::thread;
use std::time::{Duration, Instant};

use muster_selector::{Attribute, Device, Selector};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

const UNIT: i128 = 1_000_000_000;
const NVIDIA: &str = "gpu.nvidia.com";

struct Card;

impl Device for Card {
    fn driver(&self) -> &str {
        NVIDIA
    }

    fn allows_multiple_allocations(&self) -> bool {
        false
    }

    fn attribute(&self, index: usize) -> Option<(&str, &str, Attribute<'_>)> {
        let attributes = [
            (NVIDIA, "productName", Attribute::Text("NVIDIA H100 80GB HBM3")),
            (NVIDIA, "cudaComputeCapability", Attribute::Version("9.0.0")),
            ("example.com", "healthy", Attribute::Bool(true)),
            (NVIDIA, "index", Attribute::Int(3)),
            (NVIDIA, "type", Attribute::Text("gpu")),
        ];
        attributes.get(index).copied()
    }

    fn capacity(&self, index: usize) -> Option<(&str, &str, i128)> {
        (index == 0).then_some((NVIDIA, "memory", (80 << 30) * UNIT))
    }

    fn quantity(&self, text: &str) -> Option<i128> {
        let suffixes = [("Gi", UNIT << 30), ("Mi", UNIT << 20), ("m", UNIT / 1000), ("", UNIT)];
        suffixes.into_iter().find_map(|(suffix, scale)| {
            Some(i128::from(text.strip_suffix(suffix)?.parse::<u64>().ok()?) * scale)
        })
    }
}

/// `GPU` stands for the card's attributes, and `MEMORY` for its capacity.
fn verdict(expression: &str) -> Result<bool, String> {
    let expression = expression
        .replace("GPU", "device.attributes['gpu.nvidia.com']")
        .replace("MEMORY", "device.capacity['gpu.nvidia.com'].memory");
    Selector::compile(&expression)?.matches(&Card)
}

fn hold(expressions: &[&str]) {
    for expression in expressions {
        assert_eq!(verdict(expression), Ok(true), "{expression}");
        assert_eq!(verdict(&format!("!({expression})")), Ok(false), "{expression}");
    }
}

fn fail(cases: &[(&str, &str)]) {
    for (expression, fault) in cases {
        assert_eq!(verdict(expression), Err((*fault).to_owned()), "{expression}");
    }
}

#[test]
fn a_selector_can_be_shared_between_threads() {
    let selector = Selector::compile("device.driver.matches('^gpu')").unwrap();
    let verdict = thread::scope(|scope| scope.spawn(|| selector.matches(&Card)).join().unwrap());
    assert_eq!(verdict, Ok(true));
}

#[test]
fn a_device_is_read_by_domain_and_name() {
    hold(&[
        "device.driver == 'gpu.nvidia.com' && GPU.type == 'gpu'",
        "GPU['index'] == 3 && GPU.type != 'mig'",
        "device.attributes['example.com'].healthy",
        "!device.allowMultipleAllocations",
        "has(GPU.type) && !has(GPU.healthy) && !has(GPU.memory)",
        "'index' in GPU && !('model' in GPU)",
        "size(GPU) == 4 && device.attributes.size() == 2 && size(device.capacity) == 1",
        "type(GPU.index) == int && type(GPU.type) == string",
    ]);
    fail(&[
        ("GPU.model == 'a'", r#"no attribute "gpu.nvidia.com/model""#),
        ("device.capacity['a.io'].cores.isInteger()", r#"no capacity "a.io/cores""#),
        ("device.name == 'a'", r#"no key "name""#),
        ("GPU.index", "its result is of type int, not bool"),
    ]);
}

#[test]
fn an_unknown_domain_is_an_empty_map_that_is_not_listed() {
    hold(&[
        "size(device.attributes['a.io']) == 0 && device.attributes['a.io'] == {}",
        "!has(device.attributes['a.io'].model)",
        "device.attributes[?'a.io'].hasValue()",
        "!('a.io' in device.attributes) && 'example.com' in device.attributes",
    ]);
}

#[test]
fn a_decisive_term_hides_an_error_on_either_side() {
    hold(&[
        "GPU.model == 'a' || true",
        "true || GPU.model == 'a'",
        "!(GPU.model == 'a' && false)",
        "[0, 1].exists(n, 1 / n == 1)",
        "![0, 1].all(n, 1 / n == 2)",
        "true ? true : GPU.model == 'a'",
        "cel.bind(unused, GPU.model, true)",
    ]);
    fail(&[
        ("1 / 0 == 1 || false", "it divides by zero"),
        ("true && 1 % 0 == 1", "it divides by zero"),
        ("[0, 1].all(n, 1 / n == 1)", "it divides by zero"),
        ("[1, 0].exists_one(n, 1 / n == 1)", "it divides by zero"),
        ("GPU.index && true", "a condition cannot take (int)"),
    ]);
}

#[test]
fn macros_bind_their_variables() {
    hold(&[
        "cel.bind(g, GPU, cel.bind(n, g.index, g.type == 'gpu' && n == 3))",
        "cel.bind(x, 1, cel.bind(x, x + 1, x == 2) && x == 1)",
        "[1, 2, 3].map(n, n * 2) == [2, 4, 6]",
        "[1, 2, 3].map(n, n > 1, n * 2) == [4, 6]",
        "[1, 2, 3].filter(n, n != 2) == [1, 3]",
        "[1, 2].exists_one(n, n == 2) && ![2, 2].exists_one(n, n == 2)",
        "[].all(n, false) && ![].exists(n, true)",
        "device.attributes.exists(d, has(device.attributes[d].healthy))",
        "GPU.exists(name, value, name == 'index' && value == 3)",
        "[5, 6].all(i, n, n == i + 5) && [5, 6].existsOne(i, n, i == 1)",
        "[5, 6].transformList(i, n, i > 0, i + n) == [7]",
    ]);
}

#[test]
fn optional_values_stand_in_for_what_is_missing() {
    hold(&[
        "GPU.?model.orValue('none') == 'none' && GPU.?type.orValue(GPU.model) == 'gpu'",
        "GPU[?'index'].value() == 3 && !GPU[?'model'].hasValue()",
        "GPU.?model.or(GPU.?type) == optional.of('gpu')",
        "!device.attributes[?'a.io'].model.hasValue()",
        "[1][?1] == optional.none()",
        "GPU.?index.optMap(n, n + 1).value() == 4",
        "!GPU.?index.optFlatMap(n, GPU.?model).hasValue()",
        "[?GPU.?model, ?GPU.?index] == [3] && {?'a': GPU.?model} == {}",
    ]);
    fail(&[("GPU.?model.value() == 1", "an optional has no value")]);
}

#[test]
fn numbers_compare_across_types_and_do_not_wrap() {
    hold(&[
        "GPU.index == 3.0 && GPU.index == 3u && GPU.index != '3'",
        "-1 < 0u && 2.5 > 2 && 2u <= 2.0 && 18446744073709551615u >= 9223372036854775807",
        "-7 / 2 == -3 && -7 % 2 == -1 && 7u - 2u == 5u && 1.0 / 4.0 == 0.25",
        "0.0 / 0.0 != 0.0 / 0.0",
        "false < true && 'a' < 'b'",
    ]);
    fail(&[
        ("9223372036854775807 + 1 > 0", "a number is out of range"),
        ("0u - 1u > 0u", "a number is out of range"),
        ("18446744073709551615u * 18446744073709551615u > 0u", "a number is out of range"),
        ("-9223372036854775808 / -1 > 0", "a number is out of range"),
        ("-9223372036854775808 % -1 > 0", "a number is out of range"),
        ("GPU.index + 1.0 > 0.0", "+ cannot take (int, double)"),
        ("GPU.type > 1", "> cannot take (string, int)"),
    ]);
}

#[test]
fn values_are_converted() {
    hold(&[
        "int('-12') == -12 && int(-2.9) == -2 && int(2u) == 2",
        "uint('12') == 12u && uint(2.9) == 2u && uint(2) == 2u",
        "double('1e3') == 1000.0 && double(2) == 2.0",
        "bool('True') && !bool('0') && dyn(1) == 1.0",
        "string(-1) + string(2u) + string(true) == '-12true'",
        "[2.0, 0.5, 1e6, 1.5e-7].map(n, string(n)) == ['2', '0.5', '1e+06', '1.5e-07']",
    ]);
    fail(&[
        ("int(GPU.type) == 1", r#""gpu" is no int"#),
        ("double('1e999') > 0.0", r#""1e999" is no double"#),
        ("uint(-1) == 1u", "a number is out of range"),
        ("int(1e19) == 1", "a number is out of range"),
    ]);
}

#[test]
fn quantities_compare_by_amount() {
    hold(&[
        "MEMORY == quantity('81920Mi')",
        "MEMORY.compareTo(quantity('40Gi')) == 1 && MEMORY.compareTo(quantity('81Gi')) == -1",
        "MEMORY.isGreaterThan(quantity('79Gi')) && !MEMORY.isLessThan(quantity('80Gi'))",
        "MEMORY.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
        "sign(quantity('-500m')) == -1 && quantity('-500m').asApproximateFloat() == -0.5",
        "MEMORY.isInteger() && !quantity('1500m').isInteger()",
        "isQuantity('+1Gi') && !isQuantity('1GB') && !isQuantity('-+1')",
    ]);
    fail(&[
        ("quantity('1GB') == MEMORY", r#""1GB" is no quantity"#),
        ("quantity('1500m').asInteger() == 1", "a quantity is no integer"),
    ]);
}

#[test]
fn versions_compare_by_precedence() {
    hold(&[
        "GPU.cudaComputeCapability.isGreaterThan(semver('8.10.0'))",
        "GPU.cudaComputeCapability.compareTo(semver('10.0.0')) == -1",
        "GPU.cudaComputeCapability == semver('9.0.0+build')",
        "GPU.cudaComputeCapability != '9.0.0'",
        "semver('1.0.0-rc.9').isLessThan(semver('1.0.0-rc.10'))",
        "cel.bind(v, semver('1.2.3-rc'), [v.major(), v.minor(), v.patch()] == [1, 2, 3])",
        "semver('v01.2', true) == semver('1.2.0') && semver('1.2.00-a', true) == semver('1.2.0-a')",
        "!isSemver('v1.0.0') && !isSemver('1.0', false) && isSemver('1', true)",
        "!isSemver('1.0-rc', true) && !isSemver('', true) && !isSemver('1..0', true)",
    ]);
    fail(&[
        ("semver('9.0').major() == 9", r#""9.0" is no semantic version"#),
        ("GPU.cudaComputeCapability == '9.0.0'", "== cannot take (semver, string)"),
    ]);
}

#[test]
fn strings_are_counted_in_characters() {
    hold(&[
        "GPU.productName.contains('H100') && GPU.type.startsWith('g') && GPU.type.endsWith('u')",
        "'Éa'.upperAscii() == 'ÉA' && 'ÉA'.lowerAscii() == 'Éa' && ' a b\\n'.trim() == 'a b'",
        "size('héé') == 3 && 'héé'.charAt(1) == 'é' && 'héé'.charAt(3) == ''",
        "'héllo'.substring(2) == 'llo' && 'héllo'.substring(1, 3) == 'él'",
        "'éaéa'.indexOf('a') == 1 && 'éaéa'.indexOf('a', 2) == 3 && 'a'.indexOf('a', 9) == -1",
        "'éaéa'.lastIndexOf('é') == 2 && 'éaéa'.lastIndexOf('a', 2) == 1",
        "'a-b-c'.split('-') == ['a', 'b', 'c'] && 'a-b-c'.split('-', 2) == ['a', 'b-c']",
        "'aéc'.split('') == ['a', 'é', 'c'] && 'aéc'.split('', 2) == ['a', 'éc']",
        "''.split('') == [] && 'a'.split('-', 0) == [] && ''.split('-') == ['']",
        "'aaa'.replace('a', 'b') == 'bbb' && 'aaa'.replace('a', 'b', 2) == 'bba'",
        "['a', 'b'].join() == 'ab' && ['a', 'b'].join('-') == 'a-b'",
    ]);
    fail(&[
        ("'abc'.substring(2, 1) == ''", "an index is out of range"),
        ("'abc'.charAt(4) == ''", "an index is out of range"),
        ("GPU.index.startsWith('3')", "startsWith cannot take (int, string)"),
    ]);
}

#[test]
fn patterns_search_anywhere_in_a_string() {
    hold(&[
        "GPU.productName.matches('[AH]100') && !GPU.productName.matches('^H100')",
        "matches(GPU.productName, '(?i)^nvidia')",
        r"GPU.productName.find(r'\d+GB') == '80GB' && GPU.type.find('x') == ''",
        "'1 22 3'.findAll('[0-9]+') == ['1', '22', '3'] && '1 2'.findAll('[0-9]', 1) == ['1']",
        "['A100', 'H100'].exists(model, GPU.productName.matches(model + ' 80'))",
        r"!'é'.matches(r'\w')",
    ]);
}

#[test]
fn lists_and_maps_have_their_functions() {
    hold(&[
        "GPU.index in [1, 3] && !(2 in [1, 3]) && [1] + [2] == [1, 2] && [1, 2][1] == 2",
        "{'a': 1, 'b': 2} == {'b': 2, 'a': 1} && {'a': 1} != {'a': 1, 'b': 2} && {1: 2}[1] == 2",
        "[2, 1, 3].min() == 1 && [2, 3, 1].max() == 3 && [1, 2].sum() == 3",
        "[1, 1, 2].isSorted() && ![2, 1].isSorted()",
        "[7, 8, 7].indexOf(7) == 0 && [7, 8, 7].lastIndexOf(7) == 2 && [7].lastIndexOf(8) == -1",
        "[1, 2, 1].distinct().reverse() == [2, 1] && [1, 2, 3].slice(1, 2) == [2]",
        "[1, 2].first().value() == 1 && [1, 2].last().value() == 2",
        "sets.contains([1, 2], [2]) && !sets.contains([2], [1, 2])",
        "sets.intersects([1, 2], [2, 3]) && !sets.intersects([1], [3])",
        "sets.equivalent([1, 2], [2, 1, 1]) && !sets.equivalent([1, 2], [1])",
    ]);
    fail(&[("[1][1] == 1", "an index is out of range"), ("{'a': 1}.b == 1", r#"no key "b""#)]);
}

#[test]
fn what_is_not_supported_is_refused_by_name_even_if_never_reached() {
    let cases = [
        ("url('/a').getHost() == ''", "calls url"),
        ("[1].sortBy(n, n) == [1]", "calls sortBy"),
        ("lists.range(1) == [0]", "calls lists.range"),
        ("'%d'.format([1]) == '1'", "calls format"),
        ("b'a' == b'a'", "uses bytes"),
        ("node == 1", "uses node"),
    ];
    for (expression, what) in cases {
        let refusal = Selector::compile(&format!("true || {expression}")).unwrap_err();
        assert_eq!(refusal, format!("it {what}, which Muster does not support"));
    }
}

#[test]
fn what_is_malformed_is_refused() {
    let cases = [
        ("device.driver ==", "it cannot be parsed: mismatched input '<EOF>' at line 1, column 17"),
        ("[1].all(1, true)", "it binds a variable that is not a simple name"),
        ("''.matches('(')", r#"its pattern "(" is refused: found open group without closing ')'"#),
        (r"''.find(r'\<')", r#"its pattern "\<" is refused: write < and > without a backslash"#),
        (&" ".repeat(10_241), "it is longer than 10240 bytes"),
    ];
    for (expression, refusal) in cases {
        assert_eq!(Selector::compile(expression).unwrap_err(), refusal);
    }
}

#[test]
fn running_out_of_steps_cannot_be_ignored() {
    let doubled = |seed: &str, double: &str, test: &str| {
        let binds = format!("cel.bind(x, {double}, ").repeat(40);
        format!("cel.bind(x, {seed}, {binds}{test}{}", ")".repeat(41))
    };
    let long = "a".repeat(3000);
    let cases = [
        format!("{}true{}", "[1, 2, 3, 4].all(n, ".repeat(20), ")".repeat(20)),
        doubled("'a'", "x + x", "true"),
        doubled("[1]", "x + x", "true"),
        doubled("[1]", "[x, x]", "x == x"),
        doubled("'aa'", "x.replace('a', x)", "true"),
        doubled("'aa'", "x.split('').join(x)", "true"),
        format!("'{long}'.matches('(a*){{100}}b')"),
        format!("size('{long}'.findAll('a*b|a')) > 0"),
        "''.matches('(a{100}){100}' + '')".to_owned(),
    ];
    for costly in cases {
        for expression in
            [format!("true && ({costly} || true)"), format!("[1].exists(n, {costly})")]
        {
            let fault = "it takes more than 5000 steps".to_owned();
            assert_eq!(verdict(&expression), Err(fault), "{expression:.80}");
        }
    }
}

#[test]
fn the_deepest_and_longest_expressions_fit_a_small_stack() {
    // What is repeated before the core, the core, and what is repeated after it.
    let shapes = [
        ("(", "true", ")"),
        ("!(", "true", ")"),
        ("dyn(", "true", ")"),
        ("[", "true", "][0]"),
        ("{1:", "true", "}[1]"),
        ("[1].all(x,", "true", ")"),
        ("false?false:", "true", ""),
        ("", "0", "+0"),
        ("", "''", ".trim()"),
        ("", "device.?a", ".a"),
    ];
    let check = move || {
        for (before, core, after) in shapes {
            let nested =
                |depth| format!("null!=({}{core}{})", before.repeat(depth), after.repeat(depth));
            assert_eq!(verdict(&nested(45)), Ok(true), "{before}{core}{after}");
            let too_deep = Err("it is nested more than 100 levels deep".to_owned());
            for depth in [94, 10_200 / (before.len() + after.len())] {
                let (started, verdict) = (Instant::now(), verdict(&nested(depth)));
                assert!(verdict == too_deep || (depth, &verdict) == (94, &Ok(true)), "{verdict:?}");
                assert!(started.elapsed() < Duration::from_secs(10), "{before}{core}{after}");
            }
        }
        assert_eq!(verdict(&format!("{}true", "false||".repeat(1400))), Ok(true));
    };
    thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

/// Each `#` is for another expression, of any type.
const FORMS: &str = "(#+#) (#-#) (#*#) (#/#) (#%#) (-#) (!#) (#==#) (#<#) (#\tin\t#) (#&&#) (#||#) (#?#:#) [#,#] [?#] \
    {#:#} #[#] #[?#] #.?type has(#.type) size(#) int(#) uint(#) double(#) string(#) bool(#) type(#) quantity(#) \
    semver(#) semver(#,true) #.add(#) #.sub(#) #.compareTo(#) #.asInteger() #.major() #.charAt(#) #.substring(#) \
    #.substring(#,#) #.indexOf(#) #.indexOf(#,#) #.lastIndexOf(#,#) #.split(#) #.split(#,#) #.replace(#,#,#) \
    #.matches(#) #.findAll(#,#) #.join(#) #.slice(#,#) #.distinct() #.sum() #.max() #.first() #.orValue(#) #.value() \
    sets.equivalent(#,#) #.all(x,#) #.exists(k,x,#) #.map(x,#) #.filter(x,#) #.optMap(x,#) cel.bind(x,#,#)";
const ATOMS: &str = "0 1 2 -1 9223372036854775807 -9223372036854775808 0u 18446744073709551615u 0.0 -1.5 1e308 \
    true false null x x '' '' 'a' 'aéb' '世' '1' '-1Gi' '01.2' '(a*)*' '\\\\' [] [1,2] ['é',''] GPU GPU.type MEMORY device";

fn any_expression(random: &mut ChaCha8Rng, depth: u32) -> String {
    let words = if depth == 0 || random.random_ratio(1, 3) { ATOMS } else { FORMS };
    let words: Vec<_> = words.split(' ').collect();
    let form = *words.choose(random).unwrap();
    let fill = |it: char| {
        if it == '#' { format!("({})", any_expression(random, depth - 1)) } else { it.into() }
    };
    form.chars().map(fill).collect()
}

/// `MUSTER_SEEDS=0..100000` runs more. Meanings are compared with the API server's in `tests/differential`.
#[test]
fn any_expression_gives_a_verdict_or_a_short_fault() {
    let range = std::env::var("MUSTER_SEEDS").unwrap_or("0..150".into());
    let (start, end) = range.split_once("..").expect("MUSTER_SEEDS is a range such as 0..100");
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        // A fault in one does not keep the others from being evaluated.
        let terms = [(); 4].map(|()| format!("[{}]==[]", any_expression(random, 2)));
        let mut expression = format!("cel.bind(x,'é',{})", terms.join("||"));
        if seed % 10 == 0 {
            let at = random.random_range(0..expression.chars().count());
            expression =
                expression.chars().enumerate().filter(|it| it.0 != at).map(|it| it.1).collect();
        }
        match verdict(&expression) {
            Ok(holds) => assert!(!holds || seed % 10 == 0, "{expression}"),
            Err(fault) => assert!(
                fault.chars().count() < 200 && fault != "it cannot be parsed",
                "{expression}: {fault}"
            ),
        }
    }
}
