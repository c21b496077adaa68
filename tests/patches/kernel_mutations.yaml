# Faults that each patch's self-test must catch, and the case that catches each. All but the quick are `full`.

sm120-sparse-decode:
  - fault: mask off by one
    file: &decode srt/layers/attention/dsv4/sm120_sparse_decode.py
    old: mask=position < stop
    new: mask=position <= stop
    case: lengths_that_no_tile_divides
    quick: true
  - fault: the extra cache loses its last token
    file: *decode
    old: share - extra_from, extra_length)
    new: share - extra_from, extra_length - 1)
    case: page_boundaries
  - fault: every split counts the sink
    file: *decode
    old: sinks if splits == 1 else None
    new: sinks
    case: production_shapes
  - fault: the merge ignores each split's weight
    file: *decode
    old: part_out * weights[:, None]
    new: part_out
    case: production_shapes
  - fault: an empty row divides by zero
    file: *decode
    old: tl.where(total == 0.0, 1.0, total)
    new: total
    case: empty_and_all_invalid_rows
  - fault: 32-bit page offsets
    file: *decode
    old: (tokens // PAGE_SIZE).to(tl.int64)
    new: (tokens // PAGE_SIZE)
    case: offsets_beyond_int32
    reads_out_of_bounds: true

sm120-indexer-logits:
  - fault: mask off by one
    file: &indexer srt/layers/attention/dsv4/sm120_indexer_logits.py
    old: mask=first + slot < length
    new: mask=first + slot <= length
    case: lengths_that_no_tile_divides
    quick: true
  - fault: no relu
    file: *indexer
    old: tl.maximum(tl.dot(keys, q), 0.0)
    new: tl.dot(keys, q)
    case: page_boundaries
  - fault: 32-bit page offsets
    file: *indexer
    old: page_id.to(tl.int64)
    new: page_id
    case: offsets_beyond_int32
    reads_out_of_bounds: true
  - fault: the call site keeps the torch function
    file: srt/layers/attention/dsv4/indexer.py
    old: "        query_rows = q_indexer[0]"
    new: "        fn = fp8_paged_mqa_logits_torch_sm120\n        query_rows = q_indexer[0]"
    case: call_site_reaches_the_kernel

sm120-bf16-gemm:
  - fault: the weight is rounded to bf16
    file: srt/layers/sm120_bf16_gemm.py
    old: (weight.view(torch.int32) & _BF16_BITS).view(torch.float32)
    new: weight
    case: follows_a_weight_update
  - fault: the indexer's scores are rounded to bf16
    file: srt/layers/attention/dsv4/indexer.py
    old: ", out_dtype=torch.float32)"
    new: )
    case: indexer_empty_rows_and_page_boundaries
  - fault: other GPUs take the bf16 path
    file: srt/models/deepseek_v4.py
    old: if _is_sm120 and x.dtype
    new: if x.dtype
    case: other_gpus
