from czsl_core.hooks import hookimpl
@hookimpl
def czsl_register():
    return []
