# Real apps behind previews, in a real browser: see docs/previews.md.

$(ENVS)/vite/package-lock.json: packaging/vite/package-lock.json
	@mkdir -p $(@D) && cp packaging/vite/package*.json $(@D)
	cd $(@D) && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error || { rm $(@F); exit 1; }

.PHONY: test-previews
test-previews: programs kernel-env tools-env
	@$(SETUP) packages test
	@$(SETUP) node $(ENVS)/node
	@$(SETUP) python apps $(ENVS)/apps
	@$(MAKE) -s $(ENVS)/vite/package-lock.json
	CELLBLOCK_BUILD=$(abspath $(BUILD)) $(TOOLS)/python -m pytest \
	    tests/e2e/gateway/fronts/preview/apps.py $(ARGS)
