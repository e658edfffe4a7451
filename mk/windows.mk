# Cross-building for Windows, and testing the result under Wine. Under MSYS2, use the ordinary targets.
WINDOWS_BUILD := $(BUILD)/windows
WINDOWS_LIBRARIES ?= $(CACHE_DIRECTORY)/windows-libraries
MINGW_DIRECTORY := $(CACHE_DIRECTORY)/mingw
MINGW := $(MINGW_DIRECTORY)/bin/x86_64-w64-mingw32
run_cross_make = PKG_CONFIG_LIBDIR='$(WINDOWS_LIBRARIES)/lib/pkgconfig' PKG_CONFIG_PATH= \
    $(MAKE) BUILD='$(WINDOWS_BUILD)' CC='$(MINGW)-gcc' CXX='$(MINGW)-g++' AR=$(MINGW)-ar \
    WINDRES=$(MINGW)-windres LDFLAGS=-static CPPFLAGS='-isystem$(WINDOWS_LIBRARIES)/include'
RELEASE := shardline-$(VERSION)-windows-x64
RELEASE_DIRECTORY = $(DIST)/$(RELEASE)

.PHONY: mingw windows windows-libraries test-windows test-large windows-zip

mingw:
	@tools/conda-install '$(MINGW_DIRECTORY)' gxx_impl_win-64=$(MINGW_GCC_VERSION)

# conda-forge supplies CMake where the system's is older than CMAKE_VERSION.
windows-libraries: mingw
	@$(run_package_tool) install build cross
	@printf '%s\n' 'cmake version $(CMAKE_VERSION)' "$$(cmake --version 2>/dev/null | head -n 1)" | sort -CV || \
	    { tools/conda-install '$(CACHE_DIRECTORY)/cmake' 'cmake>=$(CMAKE_VERSION)' && \
	    PATH='$(CACHE_DIRECTORY)/cmake/bin':$$PATH; } && tools/windows-libraries '$(WINDOWS_LIBRARIES)' '$(MINGW)-'

windows: windows-libraries ## cross-build dbtool.exe, train.exe and shardline.dll into build/windows/bin
	@+$(run_cross_make) all

# The Linux programs are built too, for the tests that exchange stores between the systems.
test-windows: windows-libraries ## run every test under Wine
	@$(MAKE) install-compilers
	@$(run_package_tool) install demo test wine
	@PYTHON='$(PYTHON)' tools/onnx-runtime
	@$(MAKE) all
	@+$(run_cross_make) test-programs
	@+SHARDLINE_NATIVE_BUILD='$(BUILD)' $(run_cross_make) run-tests TEST_WRAPPER=tools/with-wine

test-large: windows ## exchange 9 GB stores between Linux and Wine; needs 25 GB of disk
	@$(MAKE) install-compilers
	@$(run_package_tool) install test wine
	@$(MAKE) all
	@SHARDLINE_NATIVE_BUILD='$(BUILD)' SHARDLINE_BUILD='$(WINDOWS_BUILD)' SHARDLINE_SUFFIX=.exe \
	    tools/with-wine $(PYTHON) -m pytest -sv --basetemp='$(BUILD)/large' tests/integration/large.py

windows-zip: windows-wheel ## package the Windows programs, library, wheel, docs and licences into a zip in build/dist
	@rm -rf $(RELEASE_DIRECTORY) $(RELEASE_DIRECTORY).zip
	@+$(run_cross_make) windows-directory DIST='$(DIST)'
	@$(call copy_windows_licences,$(RELEASE_DIRECTORY)/licences)
	@cp $(DIST)/shardline-$(VERSION)-*-win_amd64.whl $(RELEASE_DIRECTORY)
	@cd $(DIST) && zip -qr $(RELEASE).zip $(RELEASE)
	@echo $(RELEASE_DIRECTORY).zip

# Runs in the cross build, where these variables name the Windows files.
.PHONY: windows-directory
windows-directory: $(PROGRAMS) $(SHARED_LIBRARY)
	@install -D -s --strip-program=$(MINGW)-strip -t $(RELEASE_DIRECTORY) $^
	@install -D -m 644 -t $(RELEASE_DIRECTORY)/include $(PUBLIC_HEADER)
	@install -D -m 644 -t $(RELEASE_DIRECTORY)/lib $(IMPORT_LIBRARY)
	@$(call copy_docs,$(RELEASE_DIRECTORY))
