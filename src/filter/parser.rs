//! Parses a constraint with a stack of its own, since generated ones bracket every one of their terms.

use std::collections::VecDeque;

use super::path_parser::{bare_name, path, path_or_name, union_path};
use super::scanner::{Result, Scanner};
use super::syntax::{Arithmetic, Comparison, Connective, Expr, Literal, MAX_DEPTH, MAX_OPEN, Node, Span};

#[derive(Clone, Copy)]
enum Infix {
    Logic(Connective),
    Compare(Comparison),
    In,
    Substring,
    Arithmetic(Arithmetic),
}

/// Longer symbols come before their prefixes.
const SYMBOLS: [(&str, Infix); 12] = [
    ("==", Infix::Compare(Comparison::Equal)),
    ("!=", Infix::Compare(Comparison::NotEqual)),
    ("<=", Infix::Compare(Comparison::LessOrEqual)),
    (">=", Infix::Compare(Comparison::GreaterOrEqual)),
    ("<", Infix::Compare(Comparison::Less)),
    (">", Infix::Compare(Comparison::Greater)),
    ("~", Infix::Substring),
    ("+", Infix::Arithmetic(Arithmetic::Add)),
    ("-", Infix::Arithmetic(Arithmetic::Subtract)),
    ("*", Infix::Arithmetic(Arithmetic::Multiply)),
    ("/", Infix::Arithmetic(Arithmetic::Divide)),
    ("%", Infix::Arithmetic(Arithmetic::Remainder)),
];
const WORDS: [(&str, Infix); 3] =
    [("or", Infix::Logic(Connective::Or)), ("and", Infix::Logic(Connective::And)), ("in", Infix::In)];
const LOOSEST: u8 = 0;
const TIGHTEST: u8 = 7;

impl Infix {
    fn precedence(self) -> u8 {
        match self {
            Self::Logic(Connective::Or) => LOOSEST,
            Self::Logic(Connective::And) => 1,
            Self::Compare(_) => 2,
            Self::In => 3,
            Self::Substring => 4,
            Self::Arithmetic(Arithmetic::Add | Arithmetic::Subtract) => 5,
            Self::Arithmetic(_) => 6,
        }
    }

    fn chains(self) -> bool {
        matches!(self, Self::Logic(_) | Self::Arithmetic(_))
    }
}

/// An expression and how deep it is.
struct Tree(Expr, u32);

/// What waits for the operand that is being read. Those that are not infix hold where they start.
enum Open {
    Parenthesis(Span),
    Not(Span),
    Sign(Arithmetic, Span),
    Infix(Tree, Infix),
}

struct Parser<'t> {
    scanner: Scanner<'t>,
    open: Vec<Open>,
}

pub(super) fn parse(text: &str) -> Result<Expr> {
    let mut parser = Parser { scanner: Scanner::new(text)?, open: Vec::new() };
    if parser.scanner.is_done() {
        return Ok(Expr { node: Node::Literal(Literal::Boolean(true)), span: parser.scanner.span_from(0) });
    }
    let mut operand = parser.operand()?;
    // The tightest operator that may follow. Only `in` lowers it, because it takes just a path.
    let mut tightest = TIGHTEST;
    loop {
        let before = parser.scanner;
        let Some(infix) = parser.infix() else {
            let Tree(mut expr, depth) = parser.reduce(operand, LOOSEST)?;
            match parser.open.pop() {
                None if parser.scanner.is_done() => return Ok(expr),
                Some(Open::Parenthesis(start)) if parser.scanner.symbol(")") => {
                    expr.span = parser.scanner.span_from(start.start as usize);
                }
                None => return Err(parser.scanner.expected("an operator or the end")),
                Some(_) => return Err(parser.scanner.expected("an operator or `)`")),
            }
            (operand, tightest) = (Tree(expr, depth), TIGHTEST);
            continue;
        };
        let precedence = infix.precedence();
        let left = parser.reduce(operand, precedence + u8::from(!infix.chains()))?;
        let chained =
            matches!(parser.open.last(), Some(Open::Infix(_, last)) if last.precedence() == precedence);
        if chained || precedence > tightest {
            return Err(before.expected("`and` or `or`, since comparisons do not chain"));
        }
        (operand, tightest) = match infix {
            Infix::In => (parser.membership(left)?, precedence - 1),
            _ => parser.push(Open::Infix(left, infix)).and_then(|()| Ok((parser.operand()?, TIGHTEST)))?,
        };
    }
}

impl Parser<'_> {
    fn infix(&mut self) -> Option<Infix> {
        let symbol = SYMBOLS.into_iter().find(|(symbol, _)| self.scanner.symbol(symbol));
        symbol
            .or_else(|| WORDS.into_iter().find(|(word, _)| self.scanner.keyword(word)))
            .map(|(_, infix)| infix)
    }

    fn push(&mut self, open: Open) -> Result<()> {
        if self.open.len() == MAX_OPEN {
            return Err(self.scanner.expected(format!("at most {MAX_OPEN} open parentheses and operators")));
        }
        self.open.push(open);
        Ok(())
    }

    /// Opens whatever stands before an atom, and reads that.
    fn operand(&mut self) -> Result<Tree> {
        loop {
            let start = self.scanner.start();
            let open: fn(Span) -> Open = if self.scanner.symbol("(") {
                Open::Parenthesis
            } else if self.scanner.symbol("-") {
                |span| Open::Sign(Arithmetic::Subtract, span)
            } else if self.scanner.symbol("+") {
                |span| Open::Sign(Arithmetic::Add, span)
            } else if !matches!(self.open.last(), Some(Open::Not(_) | Open::Sign(..)))
                && self.scanner.keyword("not")
            {
                Open::Not
            } else {
                return Ok(Tree(
                    Expr { node: atom(&mut self.scanner)?, span: self.scanner.span_from(start) },
                    0,
                ));
            };
            self.push(open(self.scanner.span_from(start)))?;
        }
    }

    fn membership(&mut self, Tree(item, depth): Tree) -> Result<Tree> {
        let list = path_or_name(&mut self.scanner)?;
        let span = self.scanner.span_from(item.span.start as usize);
        self.checked(Tree(Expr { node: Node::In(Box::new(item), list), span }, depth + 1))
    }

    /// Gives `operand` to the open operators that bind at least as tightly as `precedence`.
    fn reduce(&mut self, mut operand: Tree, precedence: u8) -> Result<Tree> {
        let binds = |open: &mut Open| match open {
            Open::Parenthesis(_) => false,
            Open::Infix(_, infix) => infix.precedence() >= precedence,
            _ => true,
        };
        while let Some(open) = self.open.pop_if(binds) {
            operand = self.checked(apply(open, operand))?;
        }
        Ok(operand)
    }

    fn checked(&self, tree: Tree) -> Result<Tree> {
        if tree.1 > MAX_DEPTH {
            return Err(self.scanner.expected(format!("operators nested at most {MAX_DEPTH} deep")));
        }
        Ok(tree)
    }
}

fn atom(scanner: &mut Scanner<'_>) -> Result<Node> {
    Ok(if let Some(path) = path(scanner)? {
        Node::Path(path)
    } else if let Some(number) = scanner.number()? {
        Node::Literal(number)
    } else if let Some(text) = scanner.string()? {
        Node::Literal(Literal::Text(text))
    } else if let Some(boolean) = scanner.boolean() {
        Node::Literal(Literal::Boolean(boolean))
    } else if scanner.keyword("exist") {
        Node::Exist(path_or_name(scanner)?)
    } else if scanner.keyword("default") {
        Node::Default(union_path(scanner)?)
    } else if let Some(filter) = topic_filter(scanner)? {
        Node::Topic(filter)
    } else {
        Node::Name(bare_name(scanner).ok_or_else(|| scanner.expected("a value, a path or `(`"))?)
    })
}

/// Before anything but a string, `topic` is a name like any other.
fn topic_filter(scanner: &mut Scanner<'_>) -> Result<Option<Box<str>>> {
    let mut ahead = *scanner;
    let at_filter = ahead.keyword("topic").then_some(ahead);
    let Some((at_filter, filter)) = at_filter.zip(at_filter.map_or(Ok(None), |_| ahead.string())?) else {
        return Ok(None);
    };
    if !super::is_topic_filter(&filter) {
        return Err(at_filter.expected("a topic filter, in which a wildcard is a whole level"));
    }
    *scanner = ahead;
    Ok(Some(filter))
}

fn apply(open: Open, right: Tree) -> Tree {
    let (start, end) = match &open {
        Open::Parenthesis(span) | Open::Not(span) | Open::Sign(_, span) => (*span, right.0.span),
        Open::Infix(left, _) => (left.0.span, right.0.span),
    };
    let (node, depth) = match open {
        Open::Sign(sign, span) => signed(sign, span, right),
        Open::Infix(left, Infix::Logic(connective)) => logic(connective, left, right),
        Open::Infix(left, Infix::Arithmetic(operator)) => arithmetic(operator, left, right),
        Open::Infix(Tree(left, depth), infix) => {
            let pair = Box::new([left, right.0]);
            let node = if let Infix::Compare(how) = infix {
                Node::Compare(how, pair)
            } else {
                Node::Substring(pair)
            };
            (node, depth.max(right.1) + 1)
        }
        Open::Not(_) | Open::Parenthesis(_) => (Node::Not(Box::new(right.0)), right.1 + 1),
    };
    Tree(Expr { node, span: start.to(end) }, depth)
}

/// A signed number stays a literal, which rounding and the index treat differently from a result.
fn signed(sign: Arithmetic, span: Span, operand: Tree) -> (Node, u32) {
    let factor = if sign == Arithmetic::Subtract { -1 } else { 1 };
    match operand.0.node {
        Node::Literal(Literal::Integer(integer)) => (Node::Literal(Literal::Integer(integer * factor)), 0),
        Node::Literal(Literal::Float(float)) => (Node::Literal(Literal::Float(float * factor as f64)), 0),
        _ => arithmetic(sign, Tree(Expr { node: Node::Literal(Literal::Integer(0)), span }, 0), operand),
    }
}

fn arithmetic(operator: Arithmetic, Tree(left, depth): Tree, right: Tree) -> (Node, u32) {
    let (first, mut rest, depth) = match left.node {
        Node::Arithmetic(first, rest) => (first, rest, depth),
        _ => (Box::new(left), Vec::new(), depth + 1),
    };
    rest.push((operator, right.0));
    (Node::Arithmetic(first, rest), depth.max(right.1 + 1))
}

fn logic(connective: Connective, left: Tree, right: Tree) -> (Node, u32) {
    let [(mut terms, left_depth), (mut later, right_depth)] =
        [left, right].map(|Tree(expr, depth)| match expr.node {
            Node::Logic(own, terms) if own == connective => (terms, depth),
            _ => (VecDeque::from([expr]), depth + 1),
        });
    // Moving the shorter list keeps this linear when the brackets lean to the right.
    if terms.len() >= later.len() {
        terms.append(&mut later);
    } else {
        std::mem::replace(&mut terms, later).into_iter().rev().for_each(|term| terms.push_front(term));
    }
    (Node::Logic(connective, terms), left_depth.max(right_depth))
}
