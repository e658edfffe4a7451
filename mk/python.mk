# The native files of the Python wheel. pip builds them through python/wheel_hook.py.
WHEEL_FILES := $(BUILD)/wheel
STRIP ?= strip
install_stripped = install -D -s --strip-program='$(STRIP)'

.PHONY: wheel-files windows-wheel

# Python does not search PATH for DLLs, so under MSYS2 the dependencies are copied next to the library.
wheel-files: $(PROGRAMS) $(SHARED_LIBRARY)
	@rm -rf $(WHEEL_FILES)
	@$(install_stripped) $(SHARED_LIBRARY) $(WHEEL_FILES)/package/$(if $(EXE),shardline.dll,libshardline.so)
	@$(install_stripped) -t $(WHEEL_FILES)/shared_scripts $(PROGRAMS)
	@$(if $(MPI_PLUGIN),$(install_stripped) -t $(WHEEL_FILES)/shared_data/lib/shardline $(MPI_PLUGIN))
	@$(if $(MSYSTEM),ldd $(SHARED_LIBRARY) | awk '$$3 ~ /^\/(ucrt|mingw|clang)64\// {print $$3}' | \
	    xargs -r cp -t $(WHEEL_FILES)/package)

windows-wheel: windows ## build the Python wheel for Windows in build/dist
	@$(run_package_tool) install wheel zip
	@+$(run_cross_make) wheel-files STRIP=$(MINGW)-strip
	@$(call copy_windows_licences,$(WINDOWS_BUILD)/wheel/extra_metadata/licences)
	@test -x $(BUILD)/pip/bin/pip || $(PYTHON) -m venv $(BUILD)/pip
	@SHARDLINE_WHEEL_FILES='$(abspath $(WINDOWS_BUILD))/wheel' SHARDLINE_WHEEL_PLATFORM=win_amd64 \
	    $(BUILD)/pip/bin/pip wheel --quiet --no-deps --wheel-dir $(DIST) .
	@echo $(DIST)/shardline-$(VERSION)-py3-none-win_amd64.whl

copy_windows_licences = \
    install -D -m 644 -t $(1) $(filter-out %/cmocka.txt,$(wildcard $(WINDOWS_LIBRARIES)/licences/*)) && \
    cp /usr/share/doc/mingw-w64-common/copyright $(1)/mingw-w64.txt && \
    cat $(MINGW_DIRECTORY)/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION /usr/share/common-licenses/GPL-3 \
    >$(1)/gcc-runtime.txt
