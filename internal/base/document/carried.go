package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
)

// Carried is a JSON document that a program wrote and a person then carried, so
// that git, an editor or a shell may have changed its encoding or its layout.
type Carried struct {
	name string
	text []byte
}

// ReadCarried is like [Unmarshal], but takes any encoding that [Text] does, and
// its errors start with name and a line.
func ReadCarried(name string, data []byte, kind string, into any) (*Carried, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errorAt(name, 1, "not a %s document: the file is empty", kind)
	}
	err = Unmarshal(text, kind, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, errorAt(name, lineOf(text, max(0, int(syntax.Offset)-1)), "%w", err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		key := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:] // the rest holds Go's names
		return nil, errorAt(name, lineOf(text, int(wrong.Offset)), "malformed %s document: %s cannot be a JSON %s",
			kind, key, wrong.Value)
	}
	if err != nil {
		return nil, errorAt(name, 1, "%w", err)
	}
	return &Carried{name, text}, nil
}

// ErrorAt puts the file, and the line of the first string that equals value, before an error.
func (c *Carried) ErrorAt(value string, err error) error {
	at := max(0, bytes.Index(c.text, []byte(strconv.Quote(value))))
	return errorAt(c.name, lineOf(c.text, at), "%w", err)
}
