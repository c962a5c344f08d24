package metrics

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/parser"
)

const (
	maxExpression = 16_384
	maxNesting    = 32
)

// An expression is checked CEL, as SQL.
type expression struct {
	sql  string
	kind kind
	uses uses
}

// compile parses CEL, checks its types and translates it. what names the expression in messages.
// The check is our own rather than CEL's, which would refuse `talk_seconds == 10` for mixing a double and an int.
func compile(what, source string, want ...kind) (expression, error) {
	p, err := parser.NewParser(parser.Macros(parser.HasMacro), parser.ExpressionSizeCodePointLimit(maxExpression), parser.MaxRecursionDepth(maxNesting))
	if err != nil {
		return expression{}, err
	}
	t := translator{what: what, source: common.NewTextSource(source)}
	parsed, faults := p.Parse(t.source)
	if all := faults.GetErrors(); len(all) > 0 {
		t.failAt(all[0].Location, all[0].Message)
		return expression{}, t.err
	}
	t.positions = parsed.SourceInfo()
	sql, k := t.expect(parsed.Expr(), want...)
	return expression{sql, k, t.uses}, t.err
}

// condition compiles a filter, of which the empty one picks every call.
func condition(what, source string) (expression, error) {
	if strings.TrimSpace(source) == "" {
		return expression{sql: "true", kind: boolean}, nil
	}
	return compile(what, source, boolean)
}

// A translator keeps the first mistake and goes on. It never repeats a subexpression, so SQL grows only as its source does.
type translator struct {
	what      string
	source    common.Source
	positions *ast.SourceInfo
	uses      uses
	err       error
}

func (t *translator) failAt(at common.Location, message string) {
	if t.err != nil {
		return
	}
	line, ok := t.source.Snippet(at.Line())
	if !ok || at.Column() < 0 {
		t.err = invalid("%s: %s", t.what, message)
		return
	}
	t.err = invalid("%s, at %d:%d: %s\n  %s\n  %s^", t.what, at.Line(), at.Column()+1, message, line, strings.Repeat(" ", at.Column()))
}

func (t *translator) fail(e ast.Expr, format string, args ...any) (string, kind) {
	t.failAt(t.positions.GetStartLocation(e.ID()), fmt.Sprintf(format, args...))
	return "", ""
}

func (t *translator) expect(e ast.Expr, want ...kind) (string, kind) {
	sql, got := t.translate(e)
	var names []string
	for _, k := range want {
		if got == k {
			return sql, got
		}
		names = append(names, string(k))
	}
	return t.fail(e, "expected %s, found %s", strings.Join(names, " or "), got)
}

func (t *translator) as(e ast.Expr, want kind) string {
	sql, _ := t.expect(e, want)
	return sql
}

func (t *translator) translate(e ast.Expr) (string, kind) {
	if name, ok := fieldName(e); ok {
		return t.field(e, name)
	}
	switch e.Kind() {
	case ast.LiteralKind:
		switch v := e.AsLiteral().(type) {
		case types.String:
			return Quote(string(v)), text
		case types.Bool:
			return strconv.FormatBool(bool(v)), boolean
		case types.Int, types.Uint, types.Double:
			return "toFloat64(" + fmt.Sprint(v.Value()) + ")", number
		}
		return t.fail(e, "only text, numbers, true and false can be written; test for a missing number with has(numbers.KEY)")
	case ast.CallKind:
		return t.call(e, e.AsCall())
	}
	return t.fail(e, "this is not a value; a list can only follow `in`, and only labels and numbers have keys")
}

// fieldName reads `agent`, `labels.plan`, `labels["a b"]` and the inside of `has(labels.plan)`.
func fieldName(e ast.Expr) (string, bool) {
	switch e.Kind() {
	case ast.IdentKind:
		return e.AsIdent(), true
	case ast.SelectKind:
		group := e.AsSelect().Operand()
		return group.AsIdent() + "." + e.AsSelect().FieldName(), group.Kind() == ast.IdentKind
	case ast.CallKind:
		if c := e.AsCall(); c.FunctionName() == operators.Index && c.Args()[0].Kind() == ast.IdentKind {
			key, ok := literalText(c.Args()[1])
			return c.Args()[0].AsIdent() + "." + key, ok
		}
	}
	return "", false
}

func literalText(e ast.Expr) (string, bool) {
	s, ok := e.AsLiteral().(types.String)
	return string(s), ok
}

func (t *translator) field(e ast.Expr, name string) (string, kind) {
	f, ok := lookup(name)
	if !ok || f.home == inCalendar {
		hint := suggest(name, fieldNames(func(f field) bool { return f.home != inCalendar }))
		if _, key, keyed := strings.Cut(name, "."); keyed {
			hint = strings.Replace(hint, "KEY", key, 1)
		}
		return t.fail(e, "there is no field %q%s", name, hint)
	}
	t.uses = append(t.uses, f)
	switch {
	case e.Kind() == ast.SelectKind && e.AsSelect().IsTestOnly():
		return present(f), boolean
	case f.kind == number:
		return "toFloat64(" + f.sql + ")", number
	}
	return f.sql, f.kind
}

func present(f field) string {
	if f.kind == text {
		return "(" + f.sql + " != '')"
	}
	return "isNotNull(" + f.sql + ")"
}

var (
	comparisons = map[string]string{
		operators.Equals: "=", operators.NotEquals: "!=", operators.Less: "<", operators.LessEquals: "<=",
		operators.Greater: ">", operators.GreaterEquals: ">=",
	}
	arithmetic = map[string]string{
		operators.Add: "+", operators.Subtract: "-", operators.Multiply: "*", operators.Divide: "/", operators.Modulo: "%",
	}
	// textTests take the text and then the pattern.
	textTests = map[string]string{
		"startsWith": "startsWith(%s, %s)", "endsWith": "endsWith(%s, %s)", "contains": "(position(%s, %s) > 0)", "matches": "match(%s, %s)",
	}
	functions = []string{"startsWith", "endsWith", "contains", "matches", "size", "timestamp", "double", "has"}
)

func (t *translator) call(e ast.Expr, c ast.CallExpr) (string, kind) {
	name, args := c.FunctionName(), c.Args()
	if c.IsMemberFunction() {
		args = append([]ast.Expr{c.Target()}, args...)
	}
	switch {
	case name == operators.LogicalAnd:
		return "(" + t.as(args[0], boolean) + " AND " + t.as(args[1], boolean) + ")", boolean
	case name == operators.LogicalOr:
		return "(" + t.as(args[0], boolean) + " OR " + t.as(args[1], boolean) + ")", boolean
	case name == operators.LogicalNot:
		return "not(" + t.as(args[0], boolean) + ")", boolean
	case name == operators.Negate:
		return "negate(" + t.as(args[0], number) + ")", number
	case name == operators.Conditional:
		test := t.as(args[0], boolean)
		then, k := t.translate(args[1])
		return "if(" + test + ", " + then + ", " + t.as(args[2], k) + ")", k
	case name == operators.In:
		return t.in(args[0], args[1])
	case name == operators.Index:
		return t.fail(e, `only labels and numbers have keys, and a key is quoted text, as in labels["plan"]`)
	case comparisons[name] != "":
		left, k := t.translate(args[0])
		if name == operators.Equals || name == operators.NotEquals {
			t.checkValue(args[0], args[1])
			t.checkValue(args[1], args[0])
		}
		return decided(k, left+" "+comparisons[name]+" "+t.as(args[1], k)), boolean
	case arithmetic[name] != "":
		return "ifNotFinite(" + t.as(args[0], number) + " " + arithmetic[name] + " " + t.as(args[1], number) + ", NULL)", number
	case textTests[name] != "" && len(args) == 2:
		if name == "matches" {
			pattern, literal := literalText(args[1])
			if _, err := regexp.Compile(pattern); err != nil || !literal {
				return t.fail(args[1], "matches takes a valid RE2 pattern, in quotes")
			}
			// Unlike RE2's own default, ClickHouse lets a dot match a line break.
			return fmt.Sprintf(textTests[name], t.as(args[0], text), Quote("(?-s)"+pattern)), boolean
		}
		return fmt.Sprintf(textTests[name], t.as(args[0], text), t.as(args[1], text)), boolean
	case name == "size" && len(args) == 1:
		return "toFloat64(lengthUTF8(" + t.as(args[0], text) + "))", number
	case name == "double" && len(args) == 1:
		sql, k := t.expect(args[0], text, number)
		if k == text {
			sql = "ifNotFinite(toFloat64OrNull(toString(" + sql + ")), NULL)"
		}
		return sql, number
	case name == "timestamp" && len(args) == 1:
		written, _ := literalText(args[0])
		at, err := time.Parse(time.RFC3339, written)
		if err != nil {
			return t.fail(args[0], `timestamp takes an RFC 3339 time, such as "2027-01-02T09:00:00Z"`)
		}
		return Time(at), instant
	}
	return t.fail(e, "there is no function %q of %d values%s", name, len(args), suggest(name, functions))
}

// decided makes a comparison with a missing number false.
func decided(k kind, comparison string) string {
	if k == number {
		return "ifNull(" + comparison + ", false)"
	}
	return "(" + comparison + ")"
}

func (t *translator) checkValue(subject, value ast.Expr) {
	f, _ := lookup(subject.AsIdent())
	if s, ok := literalText(value); ok {
		if err := f.check(s); err != nil {
			t.fail(value, "%v", err)
		}
	}
}

func (t *translator) in(item, set ast.Expr) (string, kind) {
	if key, ok := literalText(item); ok && set.Kind() == ast.IdentKind {
		if f, ok := lookup(set.AsIdent() + "." + key); ok {
			t.uses = append(t.uses, f)
			return present(f), boolean
		}
	}
	if set.Kind() != ast.ListKind {
		return t.fail(set, `expected a list, such as ["gold", "silver"]`)
	}
	left, k := t.translate(item)
	var members []string
	for _, member := range set.AsList().Elements() {
		if member.Kind() != ast.LiteralKind {
			return t.fail(member, "a list holds only plain text or numbers")
		}
		t.checkValue(item, member)
		members = append(members, t.as(member, k))
	}
	if len(members) == 0 {
		return "false", boolean
	}
	return decided(k, left+" IN ("+strings.Join(members, ", ")+")"), boolean
}
