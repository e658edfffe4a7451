# Installation and packaging. docs/install.md describes it.
PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
DIST := $(BUILD)/dist
DOC_FILES = README.md CHANGELOG.md LICENSE $(shell find docs examples -name __pycache__ -prune -o -type f -print)

# Shell-quoted directories. The plug-in's is fixed, since train resolves it relative to its executable.
INSTALL_BIN_DIRECTORY = '$(DESTDIR)$(PREFIX)/bin'
INSTALL_LIB_DIRECTORY = '$(DESTDIR)$(LIBDIR)'
INSTALL_PLUGIN_DIRECTORY = '$(DESTDIR)$(PREFIX)/lib/shardline'
INSTALL_INCLUDE_DIRECTORY = '$(DESTDIR)$(PREFIX)/include'
INSTALL_MAN_DIRECTORY = '$(DESTDIR)$(PREFIX)/share/man/man1'
INSTALL_COMPLETION_DIRECTORY = '$(DESTDIR)$(PREFIX)/share/bash-completion/completions'
INSTALL_DOC_DIRECTORY = '$(DESTDIR)$(PREFIX)/share/doc/shardline'

# Windows finds a DLL beside the programs, and links through an import library.
INSTALLED_SHARED_LIBRARY = $(if $(EXE),$(INSTALL_BIN_DIRECTORY),$(INSTALL_LIB_DIRECTORY))/$(notdir $(SHARED_LIBRARY))
INSTALLED_LINK_LIBRARY = $(INSTALL_LIB_DIRECTORY)/$(notdir $(or $(IMPORT_LIBRARY),libshardline.so))

copy_docs = for file in $(DOC_FILES); do install -D -m 644 "$$file" $(1)/"$$file" || exit; done
run_ldconfig = $(if $(DESTDIR)$(EXE),,[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" ldconfig || true)

ifneq ($(filter install uninstall,$(MAKECMDGOALS)),)
$(foreach name,PREFIX LIBDIR,$(if $(filter /%,$(firstword $($(name)))),,\
    $(error $(name) is '$($(name))'; give a path that starts with a slash, such as $(name)=$$HOME/.local)))
endif

.PHONY: install uninstall deb dist

# After `make`, this writes nothing in the build directory, so it is safe under sudo.
install: $(PROGRAMS) $(SHARED_LIBRARY) ## install under PREFIX (/usr/local), staged in DESTDIR if that is set
	@install -D -m 755 -t $(INSTALL_BIN_DIRECTORY) $(PROGRAMS)
	@install -D -m 644 -t $(INSTALL_INCLUDE_DIRECTORY) $(PUBLIC_HEADER)
	@install -D -m $(if $(EXE),755,644) $(SHARED_LIBRARY) $(INSTALLED_SHARED_LIBRARY)
	@$(if $(EXE),install -D -m 644 $(IMPORT_LIBRARY),ln -sf $(SONAME)) $(INSTALLED_LINK_LIBRARY)
	@$(if $(MPI_PLUGIN),install -D -m 644 -t $(INSTALL_PLUGIN_DIRECTORY) $(MPI_PLUGIN))
	@printf '%s\n' 'prefix=$(PREFIX)' '$(subst =$(PREFIX)/,=$${prefix}/,libdir=$(LIBDIR))' \
	    'includedir=$${prefix}/include' '' 'Name: Shardline' \
	    'Description: Sharded image stores, and training for Caffe and SSD models' 'Version: $(VERSION)' \
	    'Cflags: "-I$${includedir}"' 'Libs: "-L$${libdir}" -lshardline' | \
	    install -D -m 644 /dev/stdin $(INSTALL_LIB_DIRECTORY)/pkgconfig/shardline.pc
	@umask 022 && tools/man-pages $(INSTALL_MAN_DIRECTORY) $(PROGRAMS)
	@install -D -m 644 tools/completion.bash $(INSTALL_COMPLETION_DIRECTORY)/dbtool
	@ln -sf dbtool $(INSTALL_COMPLETION_DIRECTORY)/train
	@$(call copy_docs,$(INSTALL_DOC_DIRECTORY))
	@$(run_ldconfig)
	@echo 'Installed Shardline $(VERSION) in $(DESTDIR)$(PREFIX)'

# Another package's man page may also match train*.1.
uninstall: ## remove the files installed under the same PREFIX
	@rm -f $(addprefix $(INSTALL_BIN_DIRECTORY)/,$(notdir $(PROGRAMS))) $(INSTALL_INCLUDE_DIRECTORY)/shardline.h \
	    $(INSTALLED_SHARED_LIBRARY) $(INSTALLED_LINK_LIBRARY) $(INSTALL_LIB_DIRECTORY)/pkgconfig/shardline.pc \
	    $(INSTALL_COMPLETION_DIRECTORY)/dbtool $(INSTALL_COMPLETION_DIRECTORY)/train
	@rm -rf $(INSTALL_PLUGIN_DIRECTORY) $(INSTALL_DOC_DIRECTORY)
	@for page in $(INSTALL_MAN_DIRECTORY)/dbtool*.1 $(INSTALL_MAN_DIRECTORY)/train*.1; do \
	    if grep -qs '^\.TH .* "Shardline ' "$$page"; then rm "$$page" || exit; fi; done
	@$(run_ldconfig)

deb: install-compilers ## package the Linux programs and library into a .deb in build/dist
	@$(run_package_tool) install deb
	@rm -rf $(BUILD)/deb
	@umask 022 && $(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr \
	    LIBDIR=/usr/lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)
	@tools/debian-package $(BUILD)/deb $(VERSION) $(DIST)

# Sequential, since each may install packages.
dist: ## build the .deb and the zip for Windows
	@$(MAKE) deb
	@$(MAKE) windows-zip
