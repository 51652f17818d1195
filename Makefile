# Static, path-free builds: what is tested is what is shipped. The linker
# drops debug information here, so the compiler is spared making it.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false -gcflags=all=-dwarf=false

VERSION ?= 0.2.0
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist
BENCH ?= .
LISTEN ?= 127.0.0.1:8080
FUZZTIME ?= 30s
# pkg/ and internal/base/ are modules of their own, to keep the library light.
LIBRARY := pkg internal/base
PACKAGES := ./... $(LIBRARY:%=bundlectl.dev/%/...)
# The go.mod files under test/ keep other projects' clients out of our own.
TEST_MODULES := $(dir $(wildcard test/*/go.mod))
# Packages whose own code runs on several goroutines.
CONCURRENT := bundlectl.dev/pkg/client bundlectl.dev/pkg/trust ./test/library \
	bundlectl.dev/internal/base/parallel bundlectl.dev/internal/base/transport \
	./internal/server ./internal/catalog/store/... ./internal/catalog/publish ./internal/catalog/mirror
TEST = go test -count=1 -timeout=45m $(TESTFLAGS)

.PHONY: build run test test-minors race lint tidy generate fuzz bench dist image clean

build: ## Build the programs into bin/
	go build -ldflags='-s -w' -o bin/ ./cmd/...

run: ## Publish examples/ in a local catalog and serve it
	go build -ldflags='-s -w' -o bin/ ./cmd/bundlectl ./cmd/bundle-server
	rm -rf .demo
	bin/bundlectl push examples/addons/* .demo --channel stable
	@echo
	@bin/bundlectl channel show stable --catalog .demo
	@echo
	@echo "Two clusters ask for one add-on, and each gets the version that it can run:"
	@echo "  curl http://$(LISTEN)/channels/stable/1.24/heartbeat.yaml"
	@echo "  curl http://$(LISTEN)/channels/stable/v1.31.4-eks-2d5f260/heartbeat.yaml"
	@echo "An add-on after what it requires, and the web pages:"
	@echo "  curl http://$(LISTEN)/channels/stable/1.31/welcome/all.yaml"
	@echo "  http://$(LISTEN)/"
	@echo
	bin/bundle-server --catalog .demo --listen $(LISTEN)

# test/e2e takes longest, so it starts first.
test: build ## Run every test; those that lack their service or the corpus are skipped
	@status=0; missing=$$(mktemp); export BUNDLECTL_MISSING_LOG=$$missing; \
	$(TEST) ./test/e2e $(PACKAGES) || status=1; \
	for module in $(TEST_MODULES); do (cd $$module && $(TEST) ./...) || status=1; done; \
	if [ -s $$missing ]; then \
		echo "Skipped $$(grep -c . $$missing) tests for lack of: $$(sort -u $$missing | xargs)." \
			'To get the programs, run: export PATH=$$(.ci/install):$$PATH. CONTRIBUTING.md says how to get the corpus.'; \
	else echo "No test was skipped."; fi; \
	rm -f $$missing; exit $$status

race: ## Run the tests of the concurrent packages under the race detector; needs a C compiler
	CGO_ENABLED=1 $(TEST) -race $(CONCURRENT)

# The linter's shared cache would replay findings under another checkout's paths.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
lint: ## Run go vet and golangci-lint on all code
	@for module in . $(LIBRARY) $(TEST_MODULES); do \
		(cd $$module && go vet -tags drift ./... && golangci-lint run --build-tags drift ./...) || exit 1; \
	done

tidy: ## Tidy every module's go.mod
	@for module in $(LIBRARY) . $(TEST_MODULES); do go mod tidy -C $$module || exit 1; done

generate: ## Write the API table, the schemas and the command reference again
	go generate -C pkg ./...
	go generate ./...

test-minors: ## Check the API table against every Kubernetes minor that conda-forge has
	.ci/minors

fuzz: ## Run each fuzz target for FUZZTIME
	@grep -rE '^func Fuzz' --include='*_test.go' pkg internal | sed -E 's|/[^/]*:func (Fuzz[A-Za-z0-9]*).*| \1|' | \
	while read -r dir target; do \
		echo "$$dir $$target"; go test -C $$dir -run='^$$' -fuzz="^$$target\$$" -fuzztime=$(FUZZTIME) || exit 1; \
	done

bench: build ## Measure against the peers; takes about ten minutes of an idle machine
	go test ./test/bench -run='^$$' -bench='$(BENCH)' -benchtime=1x -timeout=1h

dist: ## Write release archives and their checksums to dist/
	go run ./internal/tools/release -version $(VERSION) -platforms '$(PLATFORMS)' -out $(DIST) archives

image: ## Write each program's image to dist/, as OCI layouts
	go run ./internal/tools/release -version $(VERSION) -platforms '$(filter linux/%,$(PLATFORMS))' -out $(DIST) images

clean:
	rm -rf bin dist .demo .cache
