package helm

import (
	"maps"
	"slices"
	"strings"
	"text/template/parse"
)

// ComparedWith returns the strings that the chart's templates may compare a value with.
// The path is as `helm --set` spells it. A template may see only a part of the values,
// as a subchart's or a named one does, so each name that the path ends in counts.
func (c *Chart) ComparedWith(path string) []string {
	path = "." + strings.ReplaceAll(path, `\.`, ".")
	key := path[strings.LastIndex(path, ".")+1:]
	found := comparisons{path: path}
	for _, f := range c.scanner.files {
		if !slices.ContainsFunc(f.actions, func(action string) bool { return strings.Contains(action, key) }) {
			continue
		}
		trees := map[string]*parse.Tree{}
		parser := parse.New(f.name)
		parser.Mode = parse.SkipFuncCheck
		if _, err := parser.Parse("{{"+strings.Join(f.actions, "}}{{")+"}}", "", "", trees); err != nil {
			continue // it is no template, or helm reports it
		}
		for _, tree := range trees {
			found.walk(tree.Root, scope{".": {fields: []string{""}}, "$": {fields: []string{""}}})
		}
	}
	return sortedSet(found.literals)
}

// comparisons gathers the strings that are compared with the value at a path.
type comparisons struct {
	path     string
	literals []string
}

// operand is what an expression is made of: fields, such as .Values.mode, and strings.
type operand struct{ fields, literals []string }

func (o operand) join(other operand) operand {
	return operand{
		sortedSet(slices.Concat(o.fields, other.fields)), sortedSet(slices.Concat(o.literals, other.literals)),
	}
}

func (o operand) below(keys []string) operand {
	if len(keys) == 0 {
		return o
	}
	var inner operand
	for _, field := range o.fields {
		inner.fields = append(inner.fields, field+"."+strings.Join(keys, "."))
	}
	return inner
}

// scope holds what the dot and each variable stand for.
type scope map[string]operand

func (c *comparisons) walk(list *parse.ListNode, s scope) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch node := node.(type) {
		case *parse.ActionNode:
			c.pipeline(node.Pipe, s)
		case *parse.IfNode:
			c.pipeline(node.Pipe, s)
			c.walk(node.List, s)
			c.walk(node.ElseList, s)
		case *parse.WithNode:
			c.walkWithDot(node.BranchNode, s)
		case *parse.RangeNode:
			c.walkWithDot(node.BranchNode, s)
		}
	}
}

func (c *comparisons) walkWithDot(branch parse.BranchNode, s scope) {
	inner := maps.Clone(s)
	inner["."] = c.pipeline(branch.Pipe, inner)
	c.walk(branch.List, inner)
	c.walk(branch.ElseList, s)
}

func (c *comparisons) pipeline(pipe *parse.PipeNode, s scope) (result operand) {
	for _, command := range pipe.Cmds {
		for _, arg := range command.Args {
			result = result.join(c.operand(arg, s))
		}
		function, isCall := command.Args[0].(*parse.IdentifierNode)
		if !isCall {
			continue
		}
		switch function.Ident {
		case "eq", "ne", "has", "mustHas":
			if slices.ContainsFunc(result.fields, c.isValue) {
				c.literals = append(c.literals, result.literals...)
			}
			result = operand{}
		case "index", "get":
			var keys []string
			for _, arg := range command.Args {
				if key, ok := arg.(*parse.StringNode); ok {
					keys = append(keys, key.Text)
				}
			}
			result = result.below(keys)
		case "include", "tpl", "printf": // their strings are not their results
			result.literals = nil
		}
	}
	for _, variable := range pipe.Decl {
		if pipe.IsAssign {
			result = result.join(s[variable.Ident[0]])
		}
		s[variable.Ident[0]] = result
	}
	return result
}

func (c *comparisons) operand(node parse.Node, s scope) operand {
	switch node := node.(type) {
	case *parse.StringNode:
		return operand{literals: []string{node.Text}}
	case *parse.DotNode:
		return s["."]
	case *parse.FieldNode:
		return s["."].below(node.Ident)
	case *parse.VariableNode:
		return s[node.Ident[0]].below(node.Ident[1:])
	case *parse.ChainNode:
		return c.operand(node.Node, s).below(node.Field)
	case *parse.PipeNode:
		return c.pipeline(node, s)
	}
	return operand{}
}

func (c *comparisons) isValue(field string) bool {
	if _, inValues, found := strings.Cut(field, ".Values."); found {
		field = "." + inValues
	}
	return field != "" && strings.HasSuffix(c.path, field)
}
