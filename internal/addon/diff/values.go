package diff

// These functions read values that no schema has checked, and take
// anything of the wrong shape for nothing.

func text(value any) string {
	s, _ := value.(string)
	return s
}

func listOf[T any](value any) (all []T) {
	list, _ := value.([]any)
	for _, item := range list {
		if item, ok := item.(T); ok {
			all = append(all, item)
		}
	}
	return all
}

func items(value any) []map[string]any { return listOf[map[string]any](value) }
