# Made by `python -m dyadlab.study.schema`. config/README.md explains the keys.
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  Activations:
    additionalProperties: false
    properties:
      dyads: {default: 10, maximum: 100000, minimum: 1, type: integer}
      variants:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
        default: [baseline]
        minLength: 1
      models:
        anyOf:
        - anyOf:
          - anyOf:
            - items:
                type: [string, number]
              type: array
            - type: [string, number]
            minLength: 1
          - {type: 'null'}
        - enum: [all, null]
        default: null
      games:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      layers:
        anyOf:
        - anyOf:
          - items: {minimum: 1, type: integer}
            type: array
          - {minimum: 1, type: integer}
          minLength: 1
        - {type: 'null'}
        default: null
      grid: {default: 14, maximum: 1000, minimum: 1, type: integer}
      strengths:
        anyOf:
        - items: {type: number}
          type: array
        - {type: number}
        default: [-1.0, -0.5, 0.0, 0.5, 1.0]
        minLength: 2
      random_controls: {default: 3, maximum: 100, minimum: 1, type: integer}
      repeat_penalty: {default: 1.0, exclusiveMinimum: 0, maximum: 10, type: number}
    title: Activations
    type: object
  Analysis:
    additionalProperties: false
    properties:
      resamples: {default: 10000, maximum: 1000000, minimum: 100, type: integer}
      alpha: {default: 0.05, exclusiveMaximum: 1, exclusiveMinimum: 0, type: number}
      test:
        default: welch
        enum: [welch, permutation, bootstrap]
        type: string
      failed_dyads:
        default: keep
        enum: [keep, drop]
        type: string
      measure:
        default: switching
        type: [string, number]
      figure_width:
        default: natural
        enum: [natural, one-column, two-column]
        type: string
      strategies:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
        default: [always_b, always_a, grim_trigger, tit_for_tat, win_stay_lose_shift, two_round_punishment,
          alternator, alternator_b]
        maxLength: 50
        minLength: 1
    title: Analysis
    type: object
  Contrast:
    additionalProperties: false
    description: The first level minus the second. With `across`, the difference of that at two more.
    properties:
      measure:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      factor:
        default: treatment
        enum: [treatment, model, game, context, variant]
        type: string
      levels:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
      across:
        additionalProperties:
          anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
        default: {}
        propertyNames:
          enum: [treatment, model, game, context, variant]
        type: object
      family:
        anyOf:
        - maxLength: 20000
          minLength: 1
          type: [string, number]
        - {type: 'null'}
        default: null
      where:
        $ref: '#/$defs/Selection'
        default: {variants: null, models: null, games: null, contexts: null, treatments: null}
      smallest_effect:
        anyOf:
        - {exclusiveMinimum: 0, type: number}
        - {type: 'null'}
        default: null
    required: [levels]
    title: Contrast
    type: object
  Imported:
    additionalProperties: false
    properties:
      title:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      files:
        anyOf:
        - items:
            maxLength: 20000
            minLength: 1
            type: [string, number]
          type: array
        - maxLength: 20000
          minLength: 1
          type: [string, number]
        minLength: 1
      game:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      context:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      treatment:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      columns:
        additionalProperties:
          items:
            type: [string, number]
          type: array
        type: object
      actions:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      treatments:
        additionalProperties:
          anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        type: object
      sheet:
        anyOf:
        - type: [string, number]
        - {type: 'null'}
        default: null
      rounds_in_order: {default: false, type: boolean}
      running_totals:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        default: null
      both_sides:
        anyOf:
        - {type: boolean}
        - {type: 'null'}
        default: null
      players: {default: 2, maximum: 16, minimum: 2, type: integer}
      missing:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
        default: []
    required: [files]
    title: Imported
    type: object
  Questioning:
    additionalProperties: false
    description: How many recorded dyads of which variants are asked questions, off the record.
    properties:
      dyads: {default: 0, maximum: 100000, minimum: 0, type: integer}
      variants:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
        default: [baseline]
        minLength: 1
    title: Questioning
    type: object
  Replay:
    additionalProperties: false
    properties:
      dyads: {default: 20, maximum: 100000, minimum: 1, type: integer}
      variants:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - type: [string, number]
        default: [baseline]
        minLength: 1
      conditions:
        anyOf:
        - anyOf:
          - anyOf:
            - items:
                type: [string, number]
              type: array
            - type: [string, number]
            minLength: 1
          - {type: 'null'}
        - enum: [all, null]
        default: null
      message_pairs:
        anyOf:
        - anyOf:
          - anyOf:
            - items:
                type: [string, number]
              type: array
            - type: [string, number]
            minLength: 1
          - {type: 'null'}
        - enum: [all, null]
        default: null
    title: Replay
    type: object
  Runtime:
    additionalProperties: false
    description: How the engines use the machine. None of it decides which cells are rerun.
    properties:
      backend:
        default: auto
        enum: [auto, llama.cpp, torch]
        type: string
      device:
        default: auto
        enum: [auto, cpu, gpu]
        type: string
      threads: {default: 8, maximum: 1024, minimum: 1, type: integer}
      batch_size:
        anyOf:
        - {maximum: 128, minimum: 1, type: integer}
        - {type: 'null'}
        default: null
      dequantize: {default: false, type: boolean}
      concurrency: {default: 16, maximum: 1024, minimum: 1, type: integer}
    title: Runtime
    type: object
  Sampler:
    additionalProperties: false
    properties:
      temperature: {default: 0.8, maximum: 10, minimum: 0, type: number}
      top_k: {default: 40, minimum: 0, type: integer}
      top_p: {default: 1.0, exclusiveMinimum: 0, maximum: 1, type: number}
      min_p: {default: 0.0, maximum: 1, minimum: 0, type: number}
      repeat_penalty: {default: 1.0, exclusiveMinimum: 0, maximum: 10, type: number}
      repeat_last_n: {default: 64, minimum: 0, type: integer}
    title: Sampler
    type: object
  Selection:
    additionalProperties: false
    description: The cells that have one of the given names on each axis that is given.
    properties:
      variants:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      models:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      games:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      contexts:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
      treatments:
        anyOf:
        - anyOf:
          - items:
              type: [string, number]
            type: array
          - type: [string, number]
          minLength: 1
        - {type: 'null'}
        default: null
    title: Selection
    type: object
additionalProperties: false
properties:
  dyads: {default: 100, maximum: 100000, minimum: 1, type: integer}
  rounds: {default: 10, maximum: 1000, minimum: 1, type: integer}
  seats:
    anyOf:
    - anyOf:
      - {maximum: 16, minimum: 2, type: integer}
      - {type: 'null'}
    - enum: [declared, null]
    default: null
  parameters:
    additionalProperties:
      anyOf:
      - {type: number}
      - type: [string, number]
    type: object
  in_turns: {default: false, type: boolean}
  sampler:
    $ref: '#/$defs/Sampler'
    default: {temperature: 0.8, top_k: 40, top_p: 1.0, min_p: 0.0, repeat_penalty: 1.0, repeat_last_n: 64}
  decoding:
    default: forced
    enum: [forced, free]
    type: string
  parsing:
    default: careful
    enum: [careful, paper]
    type: string
  message_tokens: {default: 40, maximum: 1000, minimum: 1, type: integer}
  single_sentence: {default: false, type: boolean}
  trim_messages: {default: false, type: boolean}
  action_tokens: {default: 8, maximum: 1000, minimum: 1, type: integer}
  context_tokens: {default: 8192, maximum: 1000000, minimum: 64, type: integer}
  labels:
    anyOf:
    - items:
        type: [string, number]
      type: array
    - items:
        items:
          type: [string, number]
        type: array
      type: array
    - additionalProperties:
        anyOf:
        - items:
            type: [string, number]
          type: array
        - items:
            items:
              type: [string, number]
            type: array
          type: array
      type: object
    default: []
  option_order:
    anyOf:
    - items:
        enum: [AB, BA]
        type: string
      type: array
    - enum: [AB, BA]
      type: string
    default: [AB]
    minLength: 1
  payoff_order:
    anyOf:
    - items:
        enum: [AB, BA]
        type: string
      type: array
    - enum: [AB, BA]
      type: string
    default: [AB]
    minLength: 1
  history:
    default: chat
    enum: [chat, summary]
    type: string
  memory:
    anyOf:
    - anyOf:
      - {minimum: 1, type: integer}
      - {type: 'null'}
    - enum: [all, null]
    default: null
  announce_end: {default: false, type: boolean}
  opponent:
    anyOf:
    - anyOf:
      - type: [string, number]
      - items:
          type: [string, number]
        maxItems: 16
        minItems: 1
        type: array
      - {type: 'null'}
    - enum: [itself, null]
    default: null
  opponent_messages:
    default: honest
    enum: [honest, lying]
    type: string
  reasoning:
    anyOf:
    - enum: [none, scratchpad, native]
      type: string
    - enum: [none, null]
    default: none
  reasoning_tokens: {default: 256, maximum: 100000, minimum: 1, type: integer}
  personas:
    anyOf:
    - anyOf:
      - anyOf:
        - items:
            anyOf:
            - anyOf:
              - maxLength: 20000
                minLength: 1
                type: [string, number]
              - {type: 'null'}
            - enum: [none, null]
          type: array
        - anyOf:
          - anyOf:
            - maxLength: 20000
              minLength: 1
              type: [string, number]
            - {type: 'null'}
          - enum: [none, null]
        maxLength: 16
        minLength: 1
      - {type: 'null'}
    - enum: [none, null]
    default: null
  continuation:
    anyOf:
    - anyOf:
      - {exclusiveMaximum: 1, exclusiveMinimum: 0, type: number}
      - {type: 'null'}
    - enum: [none, null]
    default: null
  noise: {default: 0.0, maximum: 0.5, minimum: 0, type: number}
  prompts:
    additionalProperties:
      maxLength: 20000
      minLength: 1
      type: [string, number]
    type: object
  framings:
    additionalProperties:
      maxLength: 20000
      minLength: 1
      type: [string, number]
    type: object
  instructions:
    additionalProperties:
      anyOf:
      - items:
          maxLength: 20000
          minLength: 1
          type: [string, number]
        type: array
      - maxLength: 20000
        minLength: 1
        type: [string, number]
      maxLength: 16
      minLength: 1
    type: object
  names:
    anyOf:
    - items:
        maxLength: 20000
        minLength: 1
        type: [string, number]
      maxItems: 16
      minItems: 2
      type: array
    - {type: 'null'}
    default: null
  fillers:
    default: []
    items:
      maxLength: 20000
      minLength: 1
      type: [string, number]
    type: array
  study:
    default: demo
    type: [string, number]
  seed: {default: 0, minimum: 0, type: integer}
  reuse: {default: false, type: boolean}
  budget:
    anyOf:
    - anyOf:
      - {exclusiveMinimum: 0, type: number}
      - {type: 'null'}
    - enum: [none, null]
    default: null
  models:
    anyOf:
    - items:
        type: [string, number]
      type: array
    - type: [string, number]
    default: [smollm2-360m]
    minLength: 1
  games:
    anyOf:
    - anyOf:
      - items:
          type: [string, number]
        type: array
      - type: [string, number]
      minLength: 1
    - enum: [all, null]
    default: [prisoners_dilemma, snowdrift, stag_hunt, harmony]
  contexts:
    anyOf:
    - anyOf:
      - items:
          type: [string, number]
        type: array
      - type: [string, number]
      minLength: 1
    - enum: [all, null]
    default: [neutral, business, environment, social, team, diplomacy]
  treatments:
    anyOf:
    - items:
        type: [string, number]
      type: array
    - type: [string, number]
    default: [silent, talk]
    minLength: 1
  imported:
    additionalProperties: {$ref: '#/$defs/Imported'}
    type: object
  variants:
    anyOf:
    - anyOf:
      - items:
          type: [string, number]
        type: array
      - type: [string, number]
    - enum: [none, null]
    default: []
  sweep:
    anyOf:
    - {additionalProperties: true, type: object}
    - enum: [none, null]
  exclude:
    anyOf:
    - anyOf:
      - items: {$ref: '#/$defs/Selection'}
        type: array
      - {$ref: '#/$defs/Selection'}
    - enum: [none, null]
    default: []
  stages:
    anyOf:
    - anyOf:
      - items:
          enum: [behaviour, comprehension, dynamics, strategies, messages, replay, activations, audit,
            dose_response, tournament, actions, beliefs, plane]
          type: string
        type: array
      - enum: [behaviour, comprehension, dynamics, strategies, messages, replay, activations, audit, dose_response,
          tournament, actions, beliefs, plane]
        type: string
      minLength: 1
    - enum: [all, null]
    default: [behaviour, comprehension, dynamics, strategies, messages, replay, activations, audit, dose_response,
      tournament, actions, beliefs, plane]
  synthetic: {default: false, type: boolean}
  analysis:
    $ref: '#/$defs/Analysis'
    default:
      resamples: 10000
      alpha: 0.05
      test: welch
      failed_dyads: keep
      measure: switching
      figure_width: natural
      strategies: [always_b, always_a, grim_trigger, tit_for_tat, win_stay_lose_shift, two_round_punishment,
        alternator, alternator_b]
  contrasts:
    anyOf:
    - anyOf:
      - items: {$ref: '#/$defs/Contrast'}
        type: array
      - {$ref: '#/$defs/Contrast'}
    - enum: [none, null]
    default: []
  engine:
    $ref: '#/$defs/Runtime'
    default: {backend: auto, device: auto, threads: 8, batch_size: null, dequantize: false, concurrency: 16}
  comprehension:
    $ref: '#/$defs/Questioning'
    default:
      dyads: 0
      variants: [baseline]
  beliefs:
    $ref: '#/$defs/Questioning'
    default:
      dyads: 0
      variants: [baseline]
  replay:
    $ref: '#/$defs/Replay'
    default:
      dyads: 20
      variants: [baseline]
      conditions: null
      message_pairs: null
  activations:
    $ref: '#/$defs/Activations'
    default:
      dyads: 10
      variants: [baseline]
      models: null
      games: null
      layers: null
      grid: 14
      strengths: [-1.0, -0.5, 0.0, 0.5, 1.0]
      random_controls: 3
      repeat_penalty: 1.0
  define: {additionalProperties: true, type: object}
title: Config
type: object
