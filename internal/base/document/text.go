package document

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Text returns data as UTF-8 with LF line ends. It reads UTF-8, and UTF-16 that
// starts with a byte order mark.
func Text(name string, data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, errorAt(name, 1, "%w", err)
	}
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, errorAt(name, lineOf(text, at),
			"the file holds a NUL byte, as UTF-32 and UTF-16 without a byte order mark do: save it as UTF-8")
	}
	if !utf8.Valid(text) {
		at := firstInvalid(text)
		return nil, errorAt(name, lineOf(text, at), "byte 0x%02X is not UTF-8: save the file as UTF-8", text[at])
	}
	return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
}

func firstInvalid(data []byte) int {
	for at := 0; ; {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size <= 1 {
			return at
		}
		at += size
	}
}

func lineOf(data []byte, offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }

func errorAt(name string, line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", name, line, fmt.Errorf(format, args...))
}
