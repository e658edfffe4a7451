# The MPI plug-in, where there is an MPI compiler. Windows needs none. It is never sanitized, as MPI is not.
MPICC ?= mpicc
# Debian's openmpi-bin provides mpicc but not mpi.h.
MPI_PLUGIN := $(if $(EXE),,$(shell $(MPICC) -E -include mpi.h -x c /dev/null >/dev/null 2>&1 && \
    echo $(BUILD)/lib/shardline/shardline-mpi.so))

$(BUILD)/lib/shardline/shardline-mpi.so: $(MPI_SOURCE) mk/mpi.mk | check-compilers
	$(call begin_step,MPICC) mkdir -p $(BUILD)/obj && OMPI_CC='$(CC)' MPICH_CC='$(CC)' \
	    $(MPICC) -I. $(SL_CFLAGS) -Wall -Wextra $(if $(WERROR),-Werror) \
	    $(CFLAGS) -MMD -MP -MF $(BUILD)/obj/mpi_plugin.d -shared -fPIC $(LDFLAGS) $< -o $@

$(BUILD)/bin/train$(EXE): | $(MPI_PLUGIN)

tidy/$(MPI_SOURCE): SL_CPPFLAGS += $(patsubst -I%,-isystem %,$(filter -I%,$(shell $(MPICC) -show)))
