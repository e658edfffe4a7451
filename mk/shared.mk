# The shared library. It exports the functions that the public header declares. A DLL also exports those of a
# static libarchive, whose objects are marked dllexport.
PUBLIC_HEADER := include/shardline.h
list_public_functions = sed -n '/^typedef/d; s/^[a-z].*[ *]\(sl_[a-z_]*\)(.*/\1/p' $(PUBLIC_HEADER)

ifeq ($(EXE),)
SONAME := libshardline.so.0
SHARED_LIBRARY := $(BUILD)/lib/$(SONAME)

$(BUILD)/gen/exports.map: $(PUBLIC_HEADER) mk/shared.mk
	$(call begin_step,EXPORTS) { echo '{ global:'; $(list_public_functions) | sed 's/$$/;/'; echo 'local: *; };'; } >$@

$(SHARED_LIBRARY): $(LIBRARY) $(BUILD)/gen/exports.map
	$(call begin_step,LINK) $(LINK) -shared -Wl,-soname,$(SONAME),--version-script,$(word 2,$^) \
	    $$($(list_public_functions) | sed 's/^/-Wl,-u,/') $< $(SL_LDLIBS) -o $@

all: $(BUILD)/lib/libshardline.so
$(BUILD)/lib/libshardline.so: $(SHARED_LIBRARY)
	$(call begin_step,LN) ln -sf $(SONAME) $@
else
SHARED_LIBRARY := $(BUILD)/bin/shardline.dll
IMPORT_LIBRARY := $(BUILD)/lib/libshardline.dll.a

$(BUILD)/gen/exports.def: $(PUBLIC_HEADER) mk/shared.mk
	$(call begin_step,EXPORTS) { echo EXPORTS; $(list_public_functions); } >$@

$(SHARED_LIBRARY): $(BUILD)/gen/exports.def $(LIBRARY)
	$(call begin_step,LINK) $(LINK) -shared -Wl,--out-implib,$(IMPORT_LIBRARY) $^ $(SL_LDLIBS) -o $@

$(IMPORT_LIBRARY): $(SHARED_LIBRARY) ;
endif

all: $(SHARED_LIBRARY)

# The example is built as a user's program is: from the public header alone, against the shared library.
TOUR_PROGRAM := $(BUILD)/examples/tour$(EXE)
tidy/examples/c/tour.c: SL_CPPFLAGS += -Iinclude
$(TOUR_PROGRAM): examples/c/tour.c $(RESOURCES) $(or $(IMPORT_LIBRARY),$(SHARED_LIBRARY)) $(PUBLIC_HEADER)
	$(call begin_step,LINK) $(LINK) $(SL_CFLAGS) -pedantic -Iinclude $(filter-out %.h,$^) -o $@ \
	    $(if $(EXE),&& cp $(SHARED_LIBRARY) $(@D),-Xlinker '-rpath=$$ORIGIN/../lib')

test-programs: $(TOUR_PROGRAM)
