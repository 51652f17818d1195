package document

import (
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var quotedStyles = yaml.DoubleQuotedStyle | yaml.SingleQuotedStyle | yaml.LiteralStyle | yaml.FoldedStyle

var decimal = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)

// scalar returns what Kubernetes' decoder makes of a scalar, or false if that
// is its text. The parser's own tags follow YAML 1.2, where "on" is a string.
func scalar(node *yaml.Node) (value any, typed bool, err error) {
	if node.Style&yaml.TaggedStyle != 0 {
		return taggedScalar(node)
	}
	if node.Style&quotedStyles != 0 {
		return nil, false, nil
	}
	value, typed = plainScalar(node.Value)
	return value, typed, nil
}

func plainScalar(text string) (any, bool) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, true
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, true
	case ".nan", ".NaN", ".NAN":
		return math.NaN(), true
	case ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF":
		return math.Inf(1), true
	case "-.inf", "-.Inf", "-.INF":
		return math.Inf(-1), true
	}
	switch first := text[0]; {
	case first == '.':
		number, err := strconv.ParseFloat(text, 64)
		return number, err == nil
	case first == '+' || first == '-' || (first >= '0' && first <= '9'):
		return plainNumber(strings.ReplaceAll(text, "_", ""))
	}
	return nil, false
}

func plainNumber(digits string) (any, bool) {
	if number, err := strconv.ParseInt(digits, 0, 64); err == nil {
		return number, true
	}
	if number, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return float64(number), true
	}
	if bits, binary := strings.CutPrefix(digits, "0b"); binary {
		number, err := strconv.ParseInt(bits, 2, 64) // Kubernetes takes a sign after the prefix too
		return number, err == nil
	}
	if !decimal.MatchString(digits) {
		return nil, false
	}
	number, err := strconv.ParseFloat(digits, 64)
	return number, err == nil
}

func taggedScalar(node *yaml.Node) (value any, typed bool, err error) {
	value, typed = plainScalar(node.Value)
	_, isInt := value.(int64)
	_, isFloat := value.(float64)
	_, isBool := value.(bool)
	var fits bool
	switch node.Tag {
	case "!!binary":
		data, err := base64.StdEncoding.DecodeString(node.Value)
		// On the way to JSON, each byte that is not UTF-8 becomes U+FFFD.
		value, typed, fits = string([]rune(string(data))), true, err == nil
	case "!!null":
		fits = value == nil
	case "!!bool":
		fits = isBool
	case "!!int":
		fits = isInt
	case "!!float":
		fits = isInt || isFloat
	default:
		return nil, false, nil
	}
	if !typed || !fits {
		return nil, false, fmt.Errorf("the value is not a valid %s", node.Tag)
	}
	return value, true, nil
}

// jsonNumber returns a float as it comes out of JSON, where 1.0 is 1.
func jsonNumber(number float64) (any, bool) {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return nil, false
	}
	if whole, err := strconv.ParseInt(strconv.FormatFloat(number, 'f', -1, 64), 10, 64); err == nil {
		return whole, true
	}
	return number, true
}

func isNull(node *yaml.Node) bool {
	if node.Kind != yaml.ScalarNode {
		return false
	}
	value, typed, _ := scalar(node)
	return typed && value == nil
}
