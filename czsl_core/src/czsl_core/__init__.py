"""czsl"""
