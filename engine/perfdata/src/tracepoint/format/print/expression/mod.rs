//! Parses the arguments of a print format into trees.

mod evaluate;

use rustc_hash::FxHashMap;

pub use self::evaluate::Payload;
use super::Format;
use super::integer::{Integer, Operator, Type};
use super::token::{self, Token};

/// Of brackets, casts and operators together, so that no walk of a tree can exhaust the stack.
pub const MAX_NESTING: usize = 100;

/// Fields are given by their index in the format.
#[derive(Clone, Debug)]
pub enum Expression {
    Number(Integer),
    Text(String),
    /// Depends on a variable or constant of the kernel that the recording does not give.
    Unknown,
    Field(usize),
    FieldLength(usize),
    Item {
        field: usize,
        index: Box<Expression>,
    },
    Cast(Type, Box<Expression>),
    /// Applied from left to right. Being flat, a long sum is not a deep tree.
    Chain(Box<Expression>, Vec<(Operator, Expression)>),
    Choice(Box<[Expression; 3]>),
    Flags {
        value: Box<Expression>,
        separator: String,
        names: Vec<(Integer, String)>,
    },
    Symbolic {
        value: Box<Expression>,
        names: Vec<(Integer, String)>,
    },
    Hex {
        field: usize,
        length: Box<Expression>,
        separator: &'static str,
    },
    Array {
        field: usize,
        count: Option<Box<Expression>>,
        item_size: usize,
    },
    Bitmask {
        field: usize,
        as_list: bool,
    },
}

pub struct Argument {
    pub expression: Expression,
    /// The fields that its text names.
    pub fields: Vec<usize>,
}

/// The format string and its arguments.
pub fn parse(format: &Format) -> Option<(String, Vec<Argument>)> {
    let tokens = token::split(&format.print_format, format.kernel.long_bits)?;
    let indexes = format.fields.iter().enumerate().map(|(index, field)| (&*field.name, index)).collect();
    let mut parser = Parser { format, indexes, rest: &tokens, depth: 0, fields: Vec::new(), met_unknown: false };
    let text = parser.text()?;
    let mut arguments = Vec::new();
    while parser.skip(",") {
        let expression = parser.expression()?;
        let expression = if std::mem::take(&mut parser.met_unknown) { Expression::Unknown } else { expression };
        arguments.push(Argument { expression, fields: std::mem::take(&mut parser.fields) });
    }
    parser.rest.is_empty().then_some((text, arguments))
}

struct Parser<'a> {
    format: &'a Format,
    indexes: FxHashMap<&'a str, usize>,
    rest: &'a [Token<'a>],
    depth: usize,
    fields: Vec<usize>,
    met_unknown: bool,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a Token<'a>> {
        self.rest.split_off_first()
    }

    fn skip(&mut self, sign: &str) -> bool {
        self.rest.first() == Some(&Token::Sign(sign)) && self.next().is_some()
    }

    fn expect(&mut self, sign: &str) -> Option<&mut Self> {
        self.skip(sign).then_some(self)
    }

    fn text(&mut self) -> Option<String> {
        if let Token::Text(text) = self.next()? { Some(text.clone()) } else { None }
    }

    fn field_name(&mut self) -> Option<usize> {
        let Token::Word(name) = self.next()? else { return None };
        let field = match self.rest {
            // The kernel's own name for the common fields.
            [Token::Sign("."), Token::Word(member), rest @ ..] if *name == "ent" => {
                self.rest = rest;
                *self.indexes.get(&*format!("common_{member}"))?
            }
            _ => *self.indexes.get(name)?,
        };
        self.fields.push(field);
        Some(field)
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Option<Expression>) -> Option<Expression> {
        (self.depth < MAX_NESTING).then(|| self.depth += 1)?;
        let expression = parse(self);
        self.depth -= 1;
        expression
    }

    fn expression(&mut self) -> Option<Expression> {
        let condition = self.chain(0)?;
        if !self.skip("?") {
            return Some(condition);
        }
        let (yes, no) = (self.nested(Self::expression)?, self.expect(":")?.nested(Self::expression)?);
        Some(Expression::Choice([condition, yes, no].into()))
    }

    fn chain(&mut self, least_binding: u8) -> Option<Expression> {
        let first = self.nested(Self::operand)?;
        let mut steps = Vec::new();
        while let [Token::Sign(sign), ..] = self.rest
            && let Some((operator, binding)) = Operator::written(sign).filter(|found| found.1 >= least_binding)
        {
            self.next();
            steps.push((operator, self.nested(|parser| parser.chain(binding + 1))?));
        }
        Some(if steps.is_empty() { first } else { Expression::Chain(first.into(), steps) })
    }

    fn operand(&mut self) -> Option<Expression> {
        let operand = match self.next()? {
            Token::Number(number) => Expression::Number(*number),
            Token::Text(text) => Expression::Text(text.clone()),
            Token::Sign("-") => self.prefixed(0, Operator::Subtract)?,
            Token::Sign("!") => self.prefixed(0, Operator::Equal)?,
            Token::Sign("~") => self.prefixed(-1, Operator::BitXor)?,
            // A field stands for its bytes wherever a pointer is wanted.
            Token::Sign("+" | "&") => self.nested(Self::operand)?,
            Token::Sign("(") => self.bracketed()?,
            Token::Sign(_) => return None,
            Token::Word("REC") => Expression::Field(self.expect("->")?.field_name()?),
            Token::Word(name) if self.skip("(") => {
                let call = self.call(name)?;
                self.expect(")")?;
                call
            }
            Token::Word("false" | "NULL") => int(0),
            Token::Word("true") => int(1),
            Token::Word(_) => {
                self.met_unknown = true;
                Expression::Unknown
            }
        };
        match operand {
            Expression::Field(field) if self.skip("[") => {
                let index = self.expression()?.into();
                self.skip("]").then_some(Expression::Item { field, index })
            }
            _ => Some(operand),
        }
    }

    /// Each prefix operator is a binary one with a fixed left side.
    fn prefixed(&mut self, left: i128, operator: Operator) -> Option<Expression> {
        Some(Expression::Chain(int(left).into(), vec![(operator, self.nested(Self::operand)?)]))
    }

    /// What follows an opening bracket: a cast, `(REC)->field` or a group.
    fn bracketed(&mut self) -> Option<Expression> {
        let words = self.type_words();
        let c_type = Type::named(&words, self.format.kernel.long_bits);
        match &self.rest[words.len()..] {
            [Token::Sign(")"), Token::Sign("->"), rest @ ..] if words == ["REC"] => {
                self.rest = rest;
                self.field_name().map(Expression::Field)
            }
            [Token::Sign(")"), next, ..] if c_type.is_some() || !words.is_empty() && starts_only_operands(next) => {
                self.rest = &self.rest[words.len() + 1..];
                Some(match (c_type, self.nested(Self::operand)?) {
                    (Some(c_type), operand) if !words.contains(&"*") => Expression::Cast(c_type, operand.into()),
                    // What a pointer or an unknown typedef holds is taken as it is.
                    (_, operand) => operand,
                })
            }
            _ => self.expression().filter(|_| self.skip(")")),
        }
    }

    /// The words and then stars that come next, which may name a type.
    fn type_words(&self) -> Vec<&'a str> {
        let word = |token: &Token<'a>| if let Token::Word(word) = token { Some(*word) } else { None };
        let mut words: Vec<&str> = self.rest.iter().map_while(word).collect();
        let stars = self.rest[words.len()..].iter().take_while(|&token| *token == Token::Sign("*"));
        words.extend(stars.map(|_| "*"));
        words
    }

    /// The arguments of a macro or function, up to the closing bracket.
    fn call(&mut self, name: &str) -> Option<Expression> {
        Some(match name.replacen("__get_rel_", "__get_", 1).trim_end_matches("_u64") {
            "__get_str" | "__get_dynamic_array" | "__get_sockaddr" => Expression::Field(self.field_name()?),
            "__get_dynamic_array_len" => Expression::FieldLength(self.field_name()?),
            "__get_bitmask" => Expression::Bitmask { field: self.field_name()?, as_list: false },
            "__get_cpumask" => Expression::Bitmask { field: self.field_name()?, as_list: true },
            "__print_flags" => Expression::Flags {
                value: self.expression()?.into(),
                separator: self.expect(",")?.text()?,
                names: self.names()?,
            },
            "__print_symbolic" => Expression::Symbolic { value: self.expression()?.into(), names: self.names()? },
            "__print_hex" | "__print_hex_str" => Expression::Hex {
                field: self.field()?,
                length: self.expect(",")?.expression()?.into(),
                separator: if name == "__print_hex" { " " } else { "" },
            },
            "__print_array" => Expression::Array {
                field: self.field()?,
                count: Some(self.expect(",")?.expression()?.into()),
                item_size: self.item_size()?,
            },
            "__print_dynamic_array" => {
                Expression::Array { field: self.field_name()?, count: None, item_size: self.item_size()? }
            }
            "__builtin_expect" => (self.expression()?, self.expect(",")?.expression()?).0,
            "sizeof" => {
                let words = self.type_words();
                self.rest = &self.rest[words.len()..];
                int(Type::named(&words, self.format.kernel.long_bits)?.bits.div_ceil(8).into())
            }
            _ => return None,
        })
    }

    fn field(&mut self) -> Option<usize> {
        if let Expression::Field(field) = self.expression()? { Some(field) } else { None }
    }

    fn item_size(&mut self) -> Option<usize> {
        let size = self.expect(",")?.expression()?;
        Some(self.constant(&size)?.value as usize).filter(|size| matches!(size, 1 | 2 | 4 | 8))
    }

    fn constant(&self, expression: &Expression) -> Option<Integer> {
        Payload { format: self.format, bytes: &[] }.number(expression)
    }

    /// Entries such as `, { 1 << 2, "name" }`. Those whose constant is unknown are left out.
    fn names(&mut self) -> Option<Vec<(Integer, String)>> {
        let met_unknown = self.met_unknown;
        let mut names = Vec::new();
        while self.skip(",") && self.skip("{") {
            if self.skip("}") {
                continue;
            }
            let (value, name) = (self.expression()?, self.expect(",")?.expression()?);
            self.skip(",");
            self.expect("}")?;
            if let (Some(value), Expression::Text(name)) = (self.constant(&value), name) {
                names.push((value, name));
            }
        }
        self.met_unknown = met_unknown;
        Some(names)
    }
}

fn int(value: i128) -> Expression {
    Expression::Number(Type::INT.of(value))
}

/// This tells the cast in `(name) (1)` from the constant in `(name) - 1`.
fn starts_only_operands(token: &Token) -> bool {
    !matches!(token, Token::Sign(sign) if !["(", "~", "!"].contains(sign))
}
