package manifest

import (
	"maps"
	"slices"
	"strings"
)

// text returns a string value with its images passed through s.to. The value
// may be a reference, or hold some: a flag, a script, embedded YAML or JSON.
func (s scanner) text(value string, at place) string {
	value = s.artifacts(value)
	// Without a hint, an image needs a path or a digest, and a known one at least a tag.
	if at.hint < mentioned && !strings.ContainsAny(value, "/@") && (s.known == nil || !strings.Contains(value, ":")) &&
		!mentionsImage(value) {
		return value
	}
	if at.hint == certain {
		// Istio's injector takes "auto" as a request to fill the image in.
		if _, ok := splitImage(value); ok && value != "auto" {
			return s.to(value)
		}
		return value
	}
	edits := s.embeddedParts(value, at)
	if s.stems != nil { // only parts give those, and the words are most of the work
		return value
	}
	words := wordScanner{text: value, outer: at.hint, list: isPlainList(value)}
	for words.next() {
		word := value[words.start:words.end]
		spelledOut := s.known[word] && strings.ContainsAny(word, ":@/")
		if !isImage(word, words.hint()) && !spelledOut {
			continue
		}
		if _, isPart := edits[words.start]; isPart {
			continue
		}
		if moved := s.to(word); moved != word {
			if edits == nil {
				edits = map[int]edit{}
			}
			edits[words.start] = edit{words.end, moved}
		}
	}
	return applyEdits(value, edits)
}

// edit replaces text up to end. It is kept under the offset at which it starts.
type edit struct {
	end  int
	with string
}

func applyEdits(text string, edits map[int]edit) string {
	if len(edits) == 0 {
		return text
	}
	var out strings.Builder
	copied := 0
	for _, start := range slices.Sorted(maps.Keys(edits)) {
		if start >= copied {
			out.WriteString(text[copied:start])
			out.WriteString(edits[start].with)
			copied = edits[start].end
		}
	}
	return out.String() + text[copied:]
}

// isPlainList reports whether a value is nothing but words between commas or on
// lines of their own, so that what its key says holds for each of them.
func isPlainList(value string) bool {
	value = strings.ReplaceAll(value, ", ", ",")
	return !strings.ContainsFunc(value, func(r rune) bool {
		return r > 0x7F || (!inWord(byte(r)) && r != ',' && r != '\n')
	})
}

func inWord(c byte) bool {
	return isLetter(c) || (c >= '0' && c <= '9') || c == '.' || c == '/' || c == ':' || c == '-' || c == '_' || c == '@'
}

// wordScanner visits the runs of characters that a reference is made of,
// leaving out URLs and the parts of values that a program completes later.
type wordScanner struct {
	text       string
	outer      hint
	list       bool
	start, end int

	// previous holds the three words before this one, the nearest first.
	previous  [3]string
	gap       string // what lies between previous[0] and this word
	listHint  hint
	comment   bool
	inPodSpec bool
}

func (w *wordScanner) next() bool {
	for {
		if word := strings.TrimRight(w.text[w.start:w.end], ":"); word != "" && word != "-" {
			w.previous = [3]string{word, w.previous[0], w.previous[1]}
			w.inPodSpec = w.inPodSpec || isContainerList(word)
		}
		if !w.advance() {
			return false
		}
		word := w.text[w.start:w.end]
		if strings.Contains(word, "://") {
			for w.end < len(w.text) && !strings.ContainsRune(" \t\n\"',", rune(w.text[w.end])) {
				w.end++
			}
			continue
		}
		joinedBefore := w.start > 0 && (w.text[w.start-1] > 0x7F ||
			strings.IndexByte("$})*+%~^", w.text[w.start-1]) >= 0)
		joinedAfter := w.end < len(w.text) && (w.text[w.end] > 0x7F ||
			strings.IndexByte("${(*+%=?<", w.text[w.end]) >= 0)
		if !joinedBefore && !joinedAfter {
			return true
		}
	}
}

func (w *wordScanner) advance() bool {
	from := w.end
	for from > w.start && w.text[from-1] == ':' {
		from-- // the colon of "key: value" belongs to the gap
	}
	for w.start = w.end; w.start < len(w.text); w.start++ {
		switch c := w.text[w.start]; {
		case c == '\n':
			w.comment = false
		case c == '#':
			w.comment = w.comment || w.start == 0 || strings.IndexByte(" \t\n", w.text[w.start-1]) >= 0
		case c == '\\':
			w.start++ // an escape, in JSON inside JSON
		case c != ':' && inWord(c):
			for w.end = w.start; w.end < len(w.text) && inWord(w.text[w.end]); {
				w.end++
			}
			w.gap = w.text[from:w.start]
			return true
		}
	}
	return false
}

// hint says what the text around the word claims about it.
func (w *wordScanner) hint() hint {
	if strings.Trim(w.gap, " \"'") == "," && w.listHint == listed && !w.comment {
		return listed // the next item of --images=a,b
	}
	w.listHint = w.ownHint()
	return w.listHint
}

func (w *wordScanner) ownHint() hint {
	switch {
	case w.outer == prose || w.comment:
		return prose
	case w.list:
		return w.outer
	}
	key, joint := w.previous[0], strings.Trim(w.gap, " \t\"'\\[")
	isFlag := strings.HasPrefix(key, "-")
	if joint != ":" && joint != "=" && (joint != "" || !isFlag) {
		return min(w.outer, mentioned)
	}
	if key == "value" && w.previous[2] == "name" {
		key = w.previous[1] // an environment variable in an embedded pod
	}
	h := hintOf(key)
	// In free text, "image: foo" is as often a label matcher or half a reference.
	trusted := isFlag || (w.inPodSpec && key == "image") || (joint == "=" && key == strings.ToUpper(key))
	if h == named && !trusted {
		h = listed
	}
	return max(h, min(w.outer, mentioned))
}
