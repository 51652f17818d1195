package customize

// taggedPort stands for a port's number during a strategic merge, which knows a
// port by its number alone and would take 53/UDP for 53/TCP.
type taggedPort struct {
	number   int64
	protocol string
}

// tagPorts tags the ports whose number has several protocols, but for TCP's.
// A patch that names no protocol means the only port of that number, or else TCP's.
func tagPorts(object, patch map[string]any) {
	first, shared := map[int64]string{}, map[int64]bool{}
	note := func(port map[string]any, key, unnamed string) {
		protocol, named := port["protocol"].(string)
		if !named {
			protocol = unnamed
		}
		if number, ok := port[key].(int64); ok && protocol != "" {
			if first[number] == "" {
				first[number] = protocol
			}
			shared[number] = shared[number] || first[number] != protocol
		}
	}
	eachPort(object, func(port map[string]any, key string) { note(port, key, "TCP") })
	eachPort(patch, func(port map[string]any, key string) { note(port, key, "") })
	eachPort([]any{object, patch}, func(port map[string]any, key string) {
		number, ok := port[key].(int64)
		if protocol, _ := port["protocol"].(string); ok && shared[number] && protocol != "" && protocol != "TCP" {
			port[key] = taggedPort{number, protocol}
		}
	})
}

func untagPorts(object map[string]any) {
	eachPort(object, func(port map[string]any, key string) {
		if tagged, ok := port[key].(taggedPort); ok {
			port[key] = tagged.number
		}
	})
}

// eachPort visits the items of every list of ports, with each key that a number may be under.
func eachPort(node any, visit func(port map[string]any, key string)) {
	switch v := node.(type) {
	case map[string]any:
		for key, child := range v {
			items, _ := child.([]any)
			for _, item := range items {
				if port, ok := item.(map[string]any); ok && key == "ports" {
					visit(port, "port")
					visit(port, "containerPort")
				}
			}
			eachPort(child, visit)
		}
	case []any:
		for _, child := range v {
			eachPort(child, visit)
		}
	}
}
