from harness import play
from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.documents import BaseDocumentCompressor, Document
from langchain_core.retrievers import BaseRetriever
from openinference.instrumentation.langchain import LangChainInstrumentor


class Fixed(BaseRetriever):
    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(f"Page {at}.", id=f"doc-{at}") for at in range(4)]


class LastTwo(BaseDocumentCompressor):
    def compress_documents(self, documents, query, callbacks=None):
        return documents[:1:-1]


LangChainInstrumentor().instrument()
play(ContextualCompressionRetriever(base_compressor=LastTwo(), base_retriever=Fixed()).invoke)
