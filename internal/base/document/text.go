package document

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"unicode/utf16"
	"unicode/utf8"
)

const byteOrderMark = "\uFEFF"

// Text returns data as UTF-8 with LF line ends and no byte order marks, however
// an editor or shell saved it. Clean input is returned as it is, not copied.
func Text(name string, data []byte) ([]byte, error) {
	if width, order := wideEncoding(data); width != 0 {
		var ok bool
		if data, ok = narrow(data, width, order); !ok {
			return nil, errorAt(name, lineOf(data, len(data)), "the file is UTF-%d, but is damaged or cut short here: save it again as UTF-8", width*8)
		}
	}
	if bytes.IndexByte(data, '\r') >= 0 {
		data = unixLineEnds(data)
	}
	for bytes.HasPrefix(data, []byte(byteOrderMark)) {
		data = data[len(byteOrderMark):]
	}
	// Joining files with cat leaves their marks at the starts of lines.
	if inner := []byte("\n" + byteOrderMark); bytes.Contains(data, inner) {
		data = bytes.ReplaceAll(data, inner, []byte("\n"))
	}
	data = bytes.TrimSuffix(data, []byte("\x1a")) // the end mark that Windows' copy command appends
	if !utf8.Valid(data) {
		at := firstInvalid(data)
		return nil, errorAt(name, lineOf(data, at), "byte 0x%02X is not UTF-8: save the file as UTF-8", data[at])
	}
	if at := bytes.IndexByte(data, 0); at >= 0 {
		return nil, errorAt(name, lineOf(data, at), "the file holds a NUL byte, so it is not text")
	}
	return data, nil
}

// wideEncoding tells UTF-16 and UTF-32 by their mark or, as YAML does, by the
// zero bytes of a first character that is ASCII. The width is 0 for UTF-8.
func wideEncoding(data []byte) (width int, order binary.ByteOrder) {
	orders := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}
	opens := func(first uint32) bool { return first == 0xFEFF || (first > 0 && first < utf8.RuneSelf) }
	for _, order := range orders {
		if len(data) >= 4 && opens(order.Uint32(data)) {
			return 4, order
		}
	}
	for _, order := range orders {
		if len(data) >= 2 && opens(uint32(order.Uint16(data))) {
			return 2, order
		}
	}
	return 0, nil
}

// narrow converts to UTF-8. On failure it returns the text up to the fault.
func narrow(data []byte, width int, order binary.ByteOrder) ([]byte, bool) {
	out := make([]byte, 0, len(data)/width)
	for ; len(data) >= width; data = data[width:] {
		var r rune
		if width == 4 {
			r = rune(order.Uint32(data))
		} else if r = rune(order.Uint16(data)); utf16.IsSurrogate(r) && len(data) >= 4 {
			data = data[2:]
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return out, false
			}
		}
		if !utf8.ValidRune(r) {
			return out, false
		}
		out = utf8.AppendRune(out, r)
	}
	return out, len(data) == 0
}

// unixLineEnds turns CRLF and a lone CR into LF, and also the CR CR LF of a
// file that was converted twice.
func unixLineEnds(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for {
		line, rest, found := bytes.Cut(data, []byte("\r"))
		out = append(out, line...)
		if !found {
			return out
		}
		out = append(out, '\n')
		if bytes.HasPrefix(rest, []byte("\r\n")) {
			rest = rest[1:]
		}
		data = bytes.TrimPrefix(rest, []byte("\n"))
	}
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
